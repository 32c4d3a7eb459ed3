package image

import (
	"errors"
	"testing"
)

// Nothing is dialled: the check comes before the connection.
func TestMediaComeFromNoLocalAddress(t *testing.T) {
	for address, refused := range map[string]bool{
		"127.0.0.1:80": true, "127.8.9.10:80": true, "[::1]:443": true, "[::ffff:127.0.0.1]:80": true, "0.0.0.0:80": true, "[::]:80": true,
		"169.254.7.7:80": true, "[::ffff:169.254.7.7]:80": true, "[fe80::1]:80": true, "[fe80::1%eth0]:80": true,
		"10.87.0.1:80": false, "192.0.2.1:443": false, "[fd00:84::1]:80": false, "[2001:db8::1]:443": false,
	} {
		err := refuseLocal("tcp", address, nil)
		if refused && !errors.Is(err, ErrLocalAddress) || !refused && err != nil {
			t.Errorf("%s gives %v; is it to be refused? %t", address, err, refused)
		}
	}
}
