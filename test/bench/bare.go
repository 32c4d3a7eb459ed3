package main

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/workspace"
)

// objects are what `up --no-start` makes of a project, ready to be sent.
type objects struct {
	network string
	volumes []bareVolume
	domains []string
}

type bareVolume struct {
	xml     string
	content []byte
}

func connect() (*rpc.Libvirt, error) {
	return rpc.ConnectToURI(&url.URL{Scheme: "qemu", Path: "/system"})
}

// objectsOf brings a project up, copies what that made, and takes it down.
func objectsOf(p project) (*objects, error) {
	if _, err := p.run("up", "--no-start"); err != nil {
		return nil, err
	}
	l, err := connect()
	if err != nil {
		return nil, err
	}
	defer func() { _ = l.Disconnect() }()
	o := new(objects)
	network, err := l.NetworkLookupByName(layout.NetworkName(p.name))
	if err != nil {
		return nil, err
	}
	if o.network, err = l.NetworkGetXMLDesc(network, uint32(rpc.NetworkXMLInactive)); err != nil {
		return nil, err
	}
	if err := o.copyDomains(l, p.name); err != nil {
		return nil, err
	}
	if err := o.copyVolumes(l, p.name); err != nil {
		return nil, err
	}
	_, err = p.run("down", "--yes")
	return o, err
}

func (o *objects) copyDomains(l *rpc.Libvirt, project string) error {
	domains, _, err := l.ConnectListAllDomains(1, 0)
	for _, domain := range domains {
		if strings.HasPrefix(domain.Name, project+".") {
			text, err := l.DomainGetXMLDesc(domain, rpc.DomainXMLInactive)
			if err != nil {
				return err
			}
			o.domains = append(o.domains, text)
		}
	}
	return err
}

func (o *objects) copyVolumes(l *rpc.Libvirt, project string) error {
	pool, err := l.StoragePoolLookupByName(workspace.DefaultPool)
	if err != nil {
		return err
	}
	volumes, _, err := l.StoragePoolListAllVolumes(pool, 1, 0)
	for _, volume := range volumes {
		if name, _ := layout.ParseVolumeName(volume.Name); name.Project == project {
			copied, err := copyVolume(l, volume, name)
			if err != nil {
				return err
			}
			o.volumes = append(o.volumes, copied)
		}
	}
	return err
}

func copyVolume(l *rpc.Libvirt, stored rpc.StorageVol, name layout.VolumeName) (copied bareVolume, err error) {
	text, err := l.StorageVolGetXMLDesc(stored, 0)
	if err != nil {
		return copied, err
	}
	var parsed libvirtxml.StorageVolume
	if err := parsed.Unmarshal(text); err != nil {
		return copied, err
	}
	volume := layout.Volume{Name: name, Size: parsed.Capacity.Value}
	if base := parsed.BackingStore; base != nil {
		volume.Backing = &layout.Image{Path: base.Path, Format: base.Format.Type}
	} else if copied.content, err = os.ReadFile(stored.Key); err != nil {
		return copied, err
	}
	copied.content = bytes.TrimRight(copied.content, "\x00") // a new volume has zeros already
	copied.xml, err = volume.XML().Marshal()
	return copied, err
}

// makeBare times the fewest calls that make the objects, one after another on one connection.
func (o *objects) makeBare() (time.Duration, error) {
	began := time.Now()
	l, err := connect()
	if err != nil {
		return 0, err
	}
	defer func() { _ = l.Disconnect() }()
	network, err := l.NetworkDefineXML(o.network)
	if err == nil {
		err = l.NetworkSetAutostart(network, 1)
	}
	if err == nil {
		err = l.NetworkCreate(network)
	}
	if err != nil {
		return 0, fmt.Errorf("the bare network: %w", err)
	}
	pool, err := l.StoragePoolLookupByName(workspace.DefaultPool)
	if err != nil {
		return 0, err
	}
	for _, volume := range o.volumes {
		made, err := l.StorageVolCreateXML(pool, volume.xml, 0)
		if err == nil && len(volume.content) > 0 {
			err = l.StorageVolUpload(made, bytes.NewReader(volume.content), 0, uint64(len(volume.content)), 0)
		}
		if err != nil {
			return 0, fmt.Errorf("a bare volume: %w", err)
		}
	}
	for _, domain := range o.domains {
		if _, err := l.DomainDefineXML(domain); err != nil {
			return 0, fmt.Errorf("a bare domain: %w", err)
		}
	}
	return time.Since(began), nil
}
