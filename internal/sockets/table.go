// Package sockets reads Linux's tables of sockets, on a host or in a guest, and dials from chosen ports.
package sockets

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// State is the kernel's number for it.
type State uint8

// The states that matter here. A UDP socket that takes datagrams from anybody is Unconnected.
const (
	Established State = 1
	finWait2    State = 5
	timeWait    State = 6
	Unconnected State = 7
	Listening   State = 10
)

// Socket is a line of /proc/net/tcp, tcp6, udp or udp6.
type Socket struct {
	Local, Remote netip.AddrPort
	State         State
	UID, Inode    string
	// left is how much longer a closed connection is listed.
	left time.Duration
}

// Parse passes over headings, and whatever else is no socket.
func Parse(table string) (all []Socket) {
	const tick = 10 * time.Millisecond
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 10 {
			continue
		}
		state, err := strconv.ParseUint(fields[3], 16, 8)
		_, timer, _ := strings.Cut(fields[5], ":")
		ticks, _ := strconv.ParseUint(timer, 16, 32)
		socket := Socket{parseAddress(fields[1]), parseAddress(fields[2]), State(state), fields[7], fields[9], time.Duration(ticks) * tick}
		if err == nil && socket.Local.IsValid() && socket.Remote.IsValid() {
			all = append(all, socket)
		}
	}
	return all
}

// parseAddress reads words of 32 bits, which are little-endian on amd64 and arm64.
func parseAddress(text string) netip.AddrPort {
	words, number, _ := strings.Cut(text, ":")
	data, err := hex.DecodeString(words)
	port, portErr := strconv.ParseUint(number, 16, 16)
	if err != nil || portErr != nil {
		return netip.AddrPort{}
	}
	for i := 0; i+4 <= len(data); i += 4 {
		binary.BigEndian.PutUint32(data[i:], binary.LittleEndian.Uint32(data[i:]))
	}
	address, _ := netip.AddrFromSlice(data)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}

// Memory is how long the side that closes a TCP connection first goes on listing it.
const Memory = time.Minute

// QuietFor says how long ago the last of the connections that count was open. It is Memory if none is listed.
func QuietFor(all []Socket, counts func(Socket) bool) time.Duration {
	quiet := Memory
	for _, socket := range all {
		switch {
		case socket.State == Established && counts(socket):
			return 0
		case (socket.State == timeWait || socket.State == finWait2) && counts(socket):
			quiet = min(quiet, max(Memory-socket.left, 0))
		}
	}
	return quiet
}
