// Command backend is a server for test guests, on port 7000. It answers a datagram with the
// host name, and a connection that sends a number with that many bytes.
package main

import (
	"fmt"
	"net"
	"os"
)

func main() {
	listener, err := net.Listen("tcp", ":7000")
	datagrams, udpErr := net.ListenPacket("udp", ":7000")
	if err != nil || udpErr != nil {
		fmt.Fprintln(os.Stderr, err, udpErr)
		os.Exit(1)
	}
	go func() {
		name, _ := os.Hostname()
		for data := make([]byte, 100); ; {
			if _, client, err := datagrams.ReadFrom(data); err == nil {
				_, _ = datagrams.WriteTo([]byte(name), client)
			}
		}
	}()
	zeros := make([]byte, 1<<20)
	for {
		if conn, err := listener.Accept(); err == nil {
			go func() {
				defer conn.Close()
				var left int
				for _, err := fmt.Fscanln(conn, &left); err == nil && left > 0; left -= len(zeros) {
					_, err = conn.Write(zeros[:min(left, len(zeros))])
				}
			}()
		}
	}
}
