package spec

import "time"

// Limits on input. The reference page is generated from them.
const (
	maxFileSize    Size = 1 << 20 // the manifest, and CSV, key, XML and secret files
	maxPayloadSize Size = 4 << 20 // user-data, also once unpacked, and Ignition
	maxDepth            = 64
	maxParts            = 256
	maxPartDepth        = 4 // MIME and archive parts within parts
	// maxWritten bounds the values of one YAML document or CSV file, and with them the memory that reading it takes.
	maxWritten = 150_000
	// maxIgnition is lower, since Ignition converts each value through every version of its spec.
	maxIgnition        = 30_000
	maxCSVRow     Size = 64 << 10
	maxMIMEHeader Size = 64 << 10
	// maxValues and maxText apply once aliases, defaults and files are expanded.
	maxValues          = 500_000
	maxText       Size = 64 << 20
	maxMachines        = 1000
	maxStandby         = 100
	maxAllowances      = 64
	maxPorts           = 256
	maxNetworks        = 16
	maxErrors          = 1000

	maxNameLength        = 63
	maxProjectNameLength = 40

	leastIdle = 10 * time.Second
)
