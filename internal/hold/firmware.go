package hold

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// LargestFirmwareState is that of an Arm guest's UEFI variables.
const LargestFirmwareState = 64 << 20

// VariablesOf is the file with an active domain's UEFI variables, or "".
func VariablesOf(live *libvirtxml.Domain) string {
	switch firmware := live.OS; {
	case firmware.VarStore != nil:
		return firmware.VarStore.Path
	case firmware.NVRam == nil:
		return ""
	case firmware.NVRam.Source != nil && firmware.NVRam.Source.File != nil:
		return firmware.NVRam.Source.File.File
	}
	return strings.TrimSpace(live.OS.NVRam.NVRam)
}

// TPMStateOf is where the system's daemon has swtpm keep a domain's TPM.
func TPMStateOf(domain *libvirtxml.Domain) string {
	for _, tpm := range domain.Devices.TPMs {
		if tpm.Backend != nil && tpm.Backend.Emulator != nil && tpm.Backend.Emulator.Version == "1.2" {
			return path.Join("/var/lib/libvirt/swtpm", domain.UUID, "tpm1.2/tpm-00.permall")
		}
	}
	return path.Join("/var/lib/libvirt/swtpm", domain.UUID, "tpm2/tpm2-00.permall")
}

// Read returns a file of firmware state on the host. It fails with libvirt.ErrNotFound if the folder lacks it.
func Read(ctx context.Context, host *libvirt.Host, file string) (content []byte, err error) {
	err = host.Pools.InFolder(ctx, path.Dir(file), func(files map[string]libvirt.Volume) (err error) {
		volume, exists := files[path.Base(file)]
		if !exists {
			return fmt.Errorf("%s: %w", file, libvirt.ErrNotFound)
		}
		if content, err = host.Volumes.Download(ctx, volume, 0, LargestFirmwareState+1); len(content) > LargestFirmwareState {
			return fmt.Errorf("%s is over %d MiB", file, LargestFirmwareState>>20)
		}
		return err
	})
	return content, err
}

// replace gives the file that is beside another, or is that very one, new content.
func replace(ctx context.Context, host *libvirt.Host, beside, name string, content []byte) error {
	return host.Pools.InFolder(ctx, path.Dir(beside), func(files map[string]libvirt.Volume) error {
		sibling, exists := files[path.Base(beside)]
		if !exists {
			return fmt.Errorf("%s: %w", beside, libvirt.ErrNotFound)
		}
		volume := libvirt.Volume{Pool: sibling.Pool, Name: name, Path: path.Join(path.Dir(sibling.Path), name)}
		if err := host.Volumes.Delete(ctx, volume); err != nil {
			return err
		}
		if err := host.Volumes.Create(ctx, sibling.Pool, layout.VolumeXML(name, layout.FormatRaw, uint64(len(content)))); err != nil {
			return err
		}
		return host.Volumes.Upload(ctx, volume, bytes.NewReader(content), 0, int64(len(content)))
	})
}

// ErrOtherFirmware says that UEFI variables were left out, since they are of another build of the firmware.
var ErrOtherFirmware = errors.New("this host's firmware keeps its variables in another form")

// Install gives a new, stopped machine UEFI variables and a TPM's state. Either may be nil.
func Install(ctx context.Context, host *libvirt.Host, definition *libvirtxml.Domain, variables, tpm []byte) error {
	if variables == nil && tpm == nil {
		return nil
	}
	defined, err := host.Domains.ByUUID(ctx, definition.UUID)
	if err != nil {
		return err
	}
	// libvirt chooses and makes both files as it first starts QEMU.
	var file string
	if err := holding(ctx, host, layout.Holder(defined.Config, true), func(live *libvirtxml.Domain) error {
		file = VariablesOf(live)
		return nil
	}); err != nil {
		return err
	}
	if state := TPMStateOf(defined.Config); tpm != nil {
		if err := replace(ctx, host, state, path.Base(state), tpm); err != nil {
			return fmt.Errorf("cannot put the TPM's state back: %w", err)
		}
	}
	if variables == nil {
		return nil
	}
	fresh, err := Read(ctx, host, file)
	if err != nil {
		return err
	}
	if !sameForm(fresh, variables) {
		return ErrOtherFirmware
	}
	return replace(ctx, host, file, path.Base(file), variables)
}

// sameForm goes by the length of a flash image. One in qcow2 grows as it is written.
func sameForm(a, b []byte) bool {
	const qcow2 = "QFI\xfb"
	if bytes.HasPrefix(a, []byte(qcow2)) || bytes.HasPrefix(b, []byte(qcow2)) {
		return bytes.HasPrefix(a, []byte(qcow2)) && len(b) > 32 && bytes.Equal(a[:32], b[:32]) // version, no base, and size
	}
	return len(a) == len(b) || bytes.HasPrefix(a, []byte("{")) && bytes.HasPrefix(b, []byte("{"))
}

// findVariables is VariablesOf for a stopped domain, whose definition may not name the file.
func findVariables(ctx context.Context, host *libvirt.Host, definition *libvirtxml.Domain) (file string, err error) {
	if definition.OS.Firmware != "efi" && definition.OS.NVRam == nil {
		return "", nil
	}
	err = holding(ctx, host, layout.Holder(definition, false), func(live *libvirtxml.Domain) error {
		file = VariablesOf(live)
		return nil
	})
	return file, err
}

func remove(ctx context.Context, host *libvirt.Host, file string) error {
	return host.Pools.InFolder(ctx, path.Dir(file), func(files map[string]libvirt.Volume) error { return host.Volumes.Delete(ctx, files[path.Base(file)]) })
}

// DropVariables deletes a stopped domain's UEFI variables, if it has any.
func DropVariables(ctx context.Context, host *libvirt.Host, definition *libvirtxml.Domain) error {
	file, err := findVariables(ctx, host, definition)
	if err != nil || file == "" {
		return err
	}
	return remove(ctx, host, file)
}

// moveVariables moves a stopped domain's UEFI variables from a file that is named after it to one that is named after stem.
// After a renaming, it would otherwise lose them, or share them with the next domain of its old name.
func moveVariables(ctx context.Context, host *libvirt.Host, definition *libvirtxml.Domain, stem string) error {
	file, err := findVariables(ctx, host, definition)
	if err != nil {
		return err
	}
	suffix, named := strings.CutPrefix(path.Base(file), definition.Name+"_")
	if !named {
		return nil
	}
	pinned := path.Join(path.Dir(file), stem+"_"+suffix)
	content, err := Read(ctx, host, file)
	if err == nil {
		err = replace(ctx, host, file, path.Base(pinned), content)
	}
	if err == nil {
		err = host.Domains.Define(ctx, layout.WithVariablesAt(definition, pinned))
	}
	if err != nil {
		return fmt.Errorf("cannot keep the UEFI variables: %w", err)
	}
	return remove(ctx, host, file)
}
