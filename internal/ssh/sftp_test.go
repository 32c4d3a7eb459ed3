package ssh

import (
	"crypto/ed25519"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// connectTo starts a server on loopback that hands each session to serve.
func connectTo(t *testing.T, serve func(ssh.Channel, <-chan *ssh.Request)) *ssh.Client {
	t.Helper()
	key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		t.Fatal(err)
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, sessions, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for session := range sessions {
			if channel, requests, err := session.Accept(); err == nil {
				go serve(channel, requests)
			}
		}
	}()
	client, err := ssh.Dial("tcp", listener.Addr().String(), &ssh.ClientConfig{HostKeyCallback: ssh.FixedHostKey(key.PublicKey())})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func TestACopyReturnsOnlyOnceTheGuestsServerHasExited(t *testing.T) {
	t.Chdir(t.TempDir())
	shell(t, "echo one >a")
	var exited atomic.Bool
	client := connectTo(t, func(channel ssh.Channel, requests <-chan *ssh.Request) {
		defer channel.Close()
		_ = (<-requests).Reply(true, nil)
		if server, err := sftp.NewServer(struct {
			io.Reader
			io.WriteCloser
		}{channel, inputOf{channel}}); err == nil {
			_ = server.Serve()
		}
		// A process closes its output a moment before it is reaped.
		_ = channel.CloseWrite()
		time.Sleep(100 * time.Millisecond)
		exited.Store(true)
	})
	err := Copy{Sources: []string{"a"}, Target: "b", Upload: true, Progress: func(_, _ int64) {}}.Run(t.Context(), client)
	if early := !exited.Load(); err != nil || early || shell(t, "cat b") != "one" {
		t.Errorf("the copy returned %v; before the server had exited: %t", err, early)
	}
}

func TestASessionThatIsClosedAtOnceIsExplained(t *testing.T) {
	client := connectTo(t, func(channel ssh.Channel, _ <-chan *ssh.Request) { channel.Close() })
	if _, err := Run(t.Context(), client, Command{Line: "true"}); err == nil || !strings.Contains(err.Error(), "SSH server did not start the command") {
		t.Errorf("running gave %v", err)
	}
	if err := (Copy{Sources: []string{"a"}, Target: "b"}).Run(t.Context(), client); err == nil || !strings.Contains(err.Error(), "serves no SFTP") {
		t.Errorf("copying gave %v", err)
	}
}
