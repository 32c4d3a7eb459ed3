//go:build linux

package guest

import (
	"testing"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

func TestAShellsRequestsMayBeRepeated(t *testing.T) {
	g := newGuest(t)
	g.start()
	input := protocol.ShellInput{BootID: "boot-1", Command: []string{"/bin/sh", "-c", `echo run >>runs; read -r line; echo "$line"; read -r line || exit 3`}, Data: []byte("hello\n")}
	ask := func(cursor uint64) protocol.Response {
		return g.ask(protocol.Request{Op: protocol.OpShell, Session: "a", Cursor: cursor, Shell: &input, WaitMillis: 30000})
	}
	for range 2 {
		equal(t, "its output", ask(0).Shell, &protocol.ShellOutput{Taken: 6, Data: []byte("hello\n")})
	}
	input.Offset, input.Data, input.End = 6, nil, true
	for range 2 {
		equal(t, "its end", ask(6).Shell, &protocol.ShellOutput{Taken: 6, Exited: true, Status: 3})
	}
	g.start()
	input.Started = true
	contains(t, ask(6).Error, "the agent was restarted")
	g.powerCycle()
	g.start()
	input.Started = false
	contains(t, ask(0).Error, "rebooted")
	equal(t, "its runs", g.text("/runs"), "run")
}
