package state

import (
	"fmt"
	"testing"
)

const sampleTrie = `Main:
  +-- 0.0.0.0/0 3 0 5
     |-- 0.0.0.0
        /0 universe UNICAST
     |-- 127.0.0.0
        /8 host LOCAL
     +-- 198.51.100.0/24 2 0 2
        |-- 198.51.100.0
           /24 link UNICAST
        |-- 198.51.100.255
           /32 link BROADCAST
     |-- 203.0.113.9
        /32 host LOCAL
Local:
     |-- 203.0.113.9
        /32 host LOCAL
`

func TestAnAddressWithoutASubnetIsFound(t *testing.T) {
	if got := fmt.Sprint(ParseLocalAddresses(sampleTrie)); got != "[127.0.0.0/8 203.0.113.9/32]" {
		t.Errorf("got %s", got)
	}
}

func FuzzParseLocalAddresses(f *testing.F) {
	f.Add(sampleTrie)
	f.Fuzz(func(t *testing.T, trie string) {
		for _, prefix := range ParseLocalAddresses(trie) {
			if !prefix.IsValid() || prefix.Bits() < 8 {
				t.Errorf("got %s", prefix)
			}
		}
	})
}

const routeTable = `Iface	Destination	Gateway 	Flags	RefCnt	Use	Metric	Mask		MTU	Window	IRTT
eth0	00000000	0101A8C0	0003	0	0	100	00000000	0	0	0
eth0	0001A8C0	00000000	0001	0	0	100	00FFFFFF	0	0	0
tun0	00000080	0100080A	0003	0	0	0	00000080	0	0	0
tun0	0000000A	0100080A	0003	0	0	0	000000FF	0	0	0
virbr0	007AA8C0	00000000	0001	0	0	0	00FFFFFF	0	0	0
`

func TestRouteTable(t *testing.T) {
	if got := fmt.Sprint(ParseRoutes(routeTable, "virbr0")); got != "[192.168.1.0/24] [10.0.0.0/8]" {
		t.Error(got)
	}
}

func FuzzRouteTable(f *testing.F) {
	f.Add(routeTable)
	f.Fuzz(func(t *testing.T, table string) {
		links, routed := ParseRoutes(table, "")
		for _, prefix := range append(links, routed...) {
			if prefix.Bits() < 8 {
				t.Errorf("got %s", prefix)
			}
		}
	})
}

const routeTable6 = `20010db8000100000000000000000000 40 00000000000000000000000000000000 00 00000000000000000000000000000000 00000100 00000001 00000000 00000001     eth0
fd000094000000000000000000000000 40 00000000000000000000000000000000 00 00000000000000000000000000000000 00000100 00000001 00000000 00000001   virbr0
20010db8000300000000000000000000 40 00000000000000000000000000000000 00 20010db8000100000000000000000002 00000400 00000001 00000000 00000003     eth0
fe800000000000000000000000000000 40 00000000000000000000000000000000 00 00000000000000000000000000000000 00000100 00000001 00000000 00000001     eth0
20010db8000200000000000000000007 80 00000000000000000000000000000000 00 00000000000000000000000000000000 00000000 00000002 00000000 80200001       lo
00000000000000000000000000000000 00 00000000000000000000000000000000 00 00000000000000000000000000000000 ffffffff 00000001 00000000 00200200       lo
`

func TestRouteTable6(t *testing.T) {
	if got := fmt.Sprint(ParseLinks6(routeTable6, "virbr0")); got != "[2001:db8:1::/64 2001:db8:2::7/128]" {
		t.Error(got)
	}
}

func FuzzRouteTable6(f *testing.F) {
	f.Add(routeTable6)
	f.Fuzz(func(t *testing.T, table string) {
		for _, prefix := range ParseLinks6(table) {
			if !prefix.IsValid() || !prefix.Addr().Is6() {
				t.Errorf("got %s", prefix)
			}
		}
	})
}
