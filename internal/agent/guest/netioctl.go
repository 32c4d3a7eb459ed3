//go:build linux

package guest

import (
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The old ioctls do here what starting `ip` would, in a hundredth of the time.

func onSocket(do func(fd int) error) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return do(fd)
}

func ioctl(command uintptr, argument unsafe.Pointer) error {
	return onSocket(func(fd int) error {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), command, uintptr(argument)); errno != 0 {
			return errno
		}
		return nil
	})
}

func onInterface(name string, do func(fd int, request *unix.Ifreq) error) error {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	return onSocket(func(fd int) error { return do(fd, request) })
}

func setLinkUp(name string, up bool) error {
	return onInterface(name, func(fd int, request *unix.Ifreq) error {
		if err := unix.IoctlIfreq(fd, unix.SIOCGIFFLAGS, request); err != nil {
			return err
		}
		if request.SetUint16(request.Uint16() &^ unix.IFF_UP); up {
			request.SetUint16(request.Uint16() | unix.IFF_UP)
		}
		return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
	})
}

// setAddress replaces the IPv4 address; the zero prefix removes it.
func setAddress(name string, address netip.Prefix) error {
	return onInterface(name, func(fd int, request *unix.Ifreq) error {
		set := func(command uint, value []byte) error {
			if err := request.SetInet4Addr(value); err != nil {
				return err
			}
			return unix.IoctlIfreq(fd, command, request)
		}
		if !address.IsValid() {
			return set(unix.SIOCSIFADDR, make([]byte, net.IPv4len))
		}
		if err := set(unix.SIOCSIFADDR, address.Addr().AsSlice()); err != nil {
			return err
		}
		return set(unix.SIOCSIFNETMASK, net.CIDRMask(address.Bits(), 32))
	})
}

func setMAC(name, text string) error {
	mac, err := net.ParseMAC(text)
	if err != nil {
		return err
	}
	request := struct {
		name    [unix.IFNAMSIZ]byte
		family  uint16
		address [22]byte
	}{family: unix.ARPHRD_ETHER}
	copy(request.name[:], name)
	copy(request.address[:], mac)
	return ioctl(unix.SIOCSIFHWADDR, unsafe.Pointer(&request))
}

func addDefaultRoute(gateway netip.Addr) error {
	anywhere := unix.RawSockaddrInet4{Family: unix.AF_INET}
	// struct rtentry, as amd64 and arm64 have it.
	route := struct {
		_                          uint64
		destination, gateway, mask unix.RawSockaddrInet4
		flags                      uint16
		_                          [62]byte
	}{destination: anywhere, gateway: unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: gateway.As4()}, mask: anywhere, flags: unix.RTF_UP | unix.RTF_GATEWAY}
	return ioctl(unix.SIOCADDRT, unsafe.Pointer(&route))
}
