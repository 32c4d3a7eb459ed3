// Package helm embeds what the link installs of the Helm chart.
package helm

import "embed"

// Definitions holds the chart's CustomResourceDefinitions, under virtspace/crds.
//
//go:embed virtspace/crds
var Definitions embed.FS
