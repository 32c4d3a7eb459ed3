package layout

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"libvirt.org/go/libvirtxml"
)

// Effect is what it takes for a change to reach a running machine or network.
type Effect string

// The effects.
const (
	EffectLive    Effect = "live"
	EffectRestart Effect = "restart"
	EffectReplace Effect = "replace"
)

// Change is one difference between what is and what should be. From and To are
// both empty for a value that is only known by its hash.
type Change struct {
	Field  string `json:"field"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	Effect Effect `json:"effect"`
}

type changes []Change

func (c *changes) compare(field, from, to string, effect Effect) {
	if from != to {
		*c = append(*c, Change{field, from, to, effect})
	}
}

func (c *changes) compareHashes(have, want []Hash, effect Effect) {
	for _, hash := range want {
		if !slices.Contains(have, hash) {
			*c = append(*c, Change{Field: hash.Field, Effect: effect})
		}
	}
}

func compareBuilds(have, want Built) []Change {
	var c changes
	c.compare("kind", string(have.Kind), string(want.Kind), EffectReplace)
	c.compare("agent.enabled", fmt.Sprint(have.Agent), fmt.Sprint(want.Agent), EffectReplace)
	if len(c) > 0 {
		return c
	}
	if !sameImage(have, want) {
		to := want.Image.Source
		if to == have.Image.Source {
			to += " (new content)"
		}
		c.compare(traitsOf[want.Kind].imageKey, have.Image.Source, to, EffectReplace)
	}
	c.compare("arch", string(have.Arch), string(want.Arch), EffectReplace)
	c.compare("firmware", string(have.Firmware), string(want.Firmware), EffectReplace)
	c.compare("secure_boot", fmt.Sprint(have.SecureBoot), fmt.Sprint(want.SecureBoot), EffectReplace)
	c.compare("pool", have.Pool.Name, want.Pool.Name, EffectReplace)
	c.compareHashes(have.FirstBoot, slices.DeleteFunc(slices.Clone(want.FirstBoot), func(hash Hash) bool {
		return hash.Field == fieldNICs && !traitsOf[want.Kind].takesNetworkConfig
	}), EffectReplace)
	return c
}

// sameImage goes by the content where that is known: the same image may have two names.
func sameImage(have, want Built) bool {
	sameSource := have.Image.SourceKey == want.Image.SourceKey || want.Image.SourceKey == "" && have.Image.Source == want.Image.Source
	switch {
	case have.Base == "": // it came with a whole disk, and only its image's name is known
		return path.Base(have.Image.Source) == path.Base(want.Image.Source)
	case want.Image.Path == "":
		return sameSource
	}
	// A discovery ISO's content also changes with the agent script, which is no reason to boot another.
	return contentOf(have.Image.Path) == contentOf(want.Image.Path) || sameSource && want.Kind.Installs()
}

func contentOf(path string) string {
	if shared, ok := ParseSharedName(path); ok {
		return shared.Content()
	}
	if shared, ok := ParseExportedName(path); ok {
		return shared.Content()
	}
	return path
}

// CompareRecords lists the changes that live in metadata and on the settings volume.
func CompareRecords(have, want Record) []Change {
	var c changes
	timeout := func(r Record) string { return (time.Duration(r.TimeoutSeconds) * time.Second).String() }
	if have.Origin.Key() != want.Origin.Key() {
		c = append(c, Change{"origin", have.Origin.String(), want.Origin.String(), EffectLive})
	}
	c.compare("job", fmt.Sprint(have.JobsInfo()), fmt.Sprint(want.JobsInfo()), EffectLive)
	c.compare("group", have.Group, want.Group, EffectLive)
	c.compare("running", fmt.Sprint(!have.Stopped), fmt.Sprint(!want.Stopped), EffectLive)
	c.compare("role", have.Role, want.Role, EffectLive)
	c.compare("static addresses", staticsText(have.Statics), staticsText(want.Statics), EffectLive)
	c.compare("bmc", have.BMC.String(), want.BMC.String(), EffectLive)
	if !want.Build.Agent {
		c.compare("user", have.User, want.User, EffectLive)
	}
	c.compare("depends_on", strings.Join(have.DependsOn, ", "), strings.Join(want.DependsOn, ", "), EffectLive)
	c.compare("agent.timeout", timeout(have), timeout(want), EffectLive)
	c.compare("ttl", strings.TrimPrefix(have.TTL().String(), "0s"), strings.TrimPrefix(want.TTL().String(), "0s"), EffectLive)
	c.compare("ports", PortsText(have.Ports), PortsText(want.Ports), EffectLive)
	c.compare("idle_stop", strings.TrimPrefix(have.IdleStop().String(), "0s"), strings.TrimPrefix(want.IdleStop().String(), "0s"), EffectLive)
	c.compare("autostart after depends_on", fmt.Sprint(have.StartsInOrder), fmt.Sprint(want.StartsInOrder), EffectLive)
	c.compare("installed_probe", have.InstalledTCP+have.InstalledHTTP, want.InstalledTCP+want.InstalledHTTP, EffectLive)
	c.compare("network.register", fmt.Sprint(have.Entries), fmt.Sprint(want.Entries), EffectLive)
	c.compareHashes(have.Settings, want.Settings, EffectLive)
	return c
}

// networkAspects are what a running network cannot change, by manifest field.
func networkAspects(network *libvirtxml.Network) [][2]string {
	read := NetworkSpecOf(network, nil)
	var forwarders, wildcards, boot []string
	for _, forwarder := range read.DNS.Forwarders {
		forwarders = append(forwarders, forwarder.String())
	}
	for _, option := range OptionsOf(network) {
		if wildcard, is := strings.CutPrefix(option, wildcardOption); is {
			wildcards = append(wildcards, "*."+strings.Replace(wildcard, "/", " ", 1))
		} else if _, value, _ := strings.Cut(option, "="); value != "" && !strings.HasPrefix(value, "set:") && option != serverDUIDOption(Gateway6Of(network).Addr()) {
			boot = append(boot, value)
		}
	}
	if root := read.Boot.TFTPRoot; root != "" && !read.NoIPv4 {
		boot = append(boot, "TFTP from "+root)
	}
	text := func(subnet netip.Prefix) string {
		return map[bool]string{true: subnet.String(), false: "none"}[subnet.IsValid()]
	}
	return [][2]string{
		{"mode", string(read.Mode)}, {"cidr", text(read.CIDR)}, {"cidr6", text(read.CIDR6)}, {FieldDomain, read.Domain},
		{"dhcp", fmt.Sprint(!read.NoDHCP)}, {"mtu", fmt.Sprint(cmp.Or(read.MTU, 1500))}, {"boot", strings.Join(boot, "; ")},
		{"dns.forwarders", strings.Join(forwarders, ", ")}, {"dns.records", strings.Join(wildcards, ", ")},
	}
}

// FieldDomain is the field of a Change to a network's DNS domain.
const FieldDomain = "domain"

// CompareNetworks lists the differences that need a restart of the network.
// Those of its entries do not.
func CompareNetworks(have, want *libvirtxml.Network) []Change {
	var c changes
	wanted := networkAspects(want)
	for i, aspect := range networkAspects(have) {
		c.compare(aspect[0], aspect[1], wanted[i][1], EffectRestart)
	}
	return c
}

// CompareEntries lists the reservations and DNS hosts to remove and to add.
func CompareEntries(remove, add []Entry) []Change {
	var c changes
	field := func(entry Entry) string { return map[bool]string{true: "dns", false: "dhcp"}[entry.MAC == ""] }
	for _, entry := range remove {
		c.compare(field(entry), entry.String(), "", EffectLive)
	}
	for _, entry := range add {
		c.compare(field(entry), "", entry.String(), EffectLive)
	}
	return c
}
