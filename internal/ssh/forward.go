package ssh

import (
	"context"
	"errors"
	"io"
	"net"

	"golang.org/x/crypto/ssh"
)

// Forward carries each connection to the listener to an address as the guest
// sees it, until ctx or the login ends. refused hears of those that failed.
func Forward(ctx context.Context, client *ssh.Client, listener net.Listener, target string, refused func(error)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_ = client.Wait()
		cancel(errors.New("the connection to the workspace ended"))
	}()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		near, err := listener.Accept()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		go func() {
			defer near.Close()
			far, err := client.Dial("tcp", target)
			if err != nil {
				refused(err)
				return
			}
			defer far.Close()
			answered := make(chan struct{})
			go func() {
				pour(near, far)
				close(answered)
			}()
			pour(far, near)
			<-answered
		}()
	}
}

// pour passes on the end of one direction, and leaves the other open.
func pour(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
		_ = half.CloseWrite()
		return
	}
	to.Close()
	from.Close()
}
