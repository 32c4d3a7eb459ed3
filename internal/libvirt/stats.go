package libvirt

import (
	"context"
	"fmt"

	rpc "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"
)

// parameters are libvirt's named values.
type parameters []rpc.TypedParam

func (p parameters) find(name string) rpc.TypedParamValue {
	for _, parameter := range p {
		if parameter.Field == name {
			return parameter.Value
		}
	}
	return rpc.TypedParamValue{}
}

// number is zero for a value that is absent.
func (p parameters) number(name string) uint64 {
	switch value := p.find(name).I.(type) {
	case uint64:
		return value
	case uint32:
		return uint64(value)
	}
	return 0
}

func (p parameters) text(name string) string {
	text, _ := p.find(name).I.(string)
	return text
}

// total adds one value up over a list of devices.
func (p parameters) total(list, name string) (sum uint64) {
	for i := range p.number(list + ".count") {
		sum += p.number(fmt.Sprintf("%s.%d.%s", list, i, name))
	}
	return sum
}

// Counters are what an active domain has used since its start. All but Resident only grow.
type Counters struct {
	CPUNanoseconds, Resident, DiskRead, DiskWritten, Received, Sent uint64
}

// Counters returns those of all active domains, by UUID.
func (n *Node) Counters(ctx context.Context) (counters map[string]Counters, err error) {
	const wanted = rpc.DomainStatsCPUTotal | rpc.DomainStatsBalloon | rpc.DomainStatsInterface | rpc.DomainStatsBlock
	err = n.host.call(ctx, "read what the guests use", func(l *rpc.Libvirt) error {
		records, err := l.ConnectGetAllDomainStats(nil, uint32(wanted), uint32(rpc.ConnectGetAllDomainsStatsActive|rpc.ConnectGetAllDomainsStatsNowait))
		counters = map[string]Counters{}
		for _, record := range records {
			p := parameters(record.Params)
			counters[uuid.UUID(record.Dom.UUID).String()] = Counters{
				CPUNanoseconds: p.number("cpu.time"), Resident: p.number("balloon.rss") << 10,
				DiskRead: p.total("block", "rd.bytes"), DiskWritten: p.total("block", "wr.bytes"), Received: p.total("net", "rx.bytes"), Sent: p.total("net", "tx.bytes"),
			}
		}
		return err
	})
	return counters, err
}

func (d *Domains) jobStats(ctx context.Context, id string, flags rpc.DomainGetJobStatsFlags) (kind rpc.DomainJobType, stats parameters, err error) {
	err = d.host.call(ctx, "follow the domain's job", func(l *rpc.Libvirt) error {
		code, found, err := l.DomainGetJobStats(domainRef(id), flags)
		kind, stats = rpc.DomainJobType(code), found
		return err
	})
	return kind, stats, err
}

func (d *Domains) abortJob(ctx context.Context, id string) error {
	return unlessInactive(d.host.call(ctx, "end the domain's job", func(l *rpc.Libvirt) error { return l.DomainAbortJob(domainRef(id)) }))
}
