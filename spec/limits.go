package spec

// Limits on input. The reference page is generated from them.
const (
	maxFileSize    Size = 1 << 20 // the manifest, and CSV, key, XML and secret files
	maxPayloadSize Size = 4 << 20 // user-data, also once unpacked, and Ignition
	maxDepth            = 64
	maxParts            = 256
	maxPartDepth        = 4 // MIME and archive parts within parts
	// maxValues and maxText apply once aliases, defaults and files are expanded.
	maxValues        = 1_000_000
	maxText     Size = 64 << 20
	maxMachines      = 1000
	maxErrors        = 1000

	maxNameLength        = 63
	maxProjectNameLength = 40
)
