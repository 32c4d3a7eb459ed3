// Package libvirt holds the HCL modules for terraform-provider-libvirt.
package libvirt

import "embed"

// Modules has a folder for each module that an export may call.
//
//go:embed network images machine workspace discovery
var Modules embed.FS
