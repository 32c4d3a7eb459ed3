// Command virtspace-agent runs inside a workspace, and tells the host when it is ready.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/guest"
	"github.com/virtspace/virtspace/internal/agent/guest/session"
	"github.com/virtspace/virtspace/internal/version"
)

const usage = `this program runs inside a workspace, where virtspace installs and starts it

usage: virtspace-agent COMMAND
  run      set the guest up, and report to the host
  grow     from a boothook, complete the network's setup, and grow the root partition ahead of cloud-init
  install  in a guest without a seed, install the agent, and start it now and at each boot
  start    start it in the background
  revive   early in a boot, grow a root that is full, or else start the agent to say so
  session  start an SSH session with agent.env (the forced command of our keys)
  version  print the version`

func main() {
	var err error
	switch strings.Join(os.Args[1:], " ") {
	case "run":
		err = guest.Run()
	case "grow": // stored seeds call it by this name
		err = errors.Join(guest.CompleteNetwork(), guest.GrowEarly())
	case "install":
		err = guest.Install()
	case "start":
		err = guest.Start()
	case "revive":
		err = guest.Revive()
	case "session":
		err = session.Run()
	case "version", "--version":
		fmt.Println(version.Version)
	default:
		err = errors.New(usage)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "virtspace-agent:", err)
		os.Exit(1)
	}
}
