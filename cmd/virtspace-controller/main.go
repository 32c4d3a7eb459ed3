// Command virtspace-controller makes libvirt VMs for a Kubernetes cluster's Workspaces.
package main

import (
	"os"

	"github.com/virtspace/virtspace/internal/kube/command"
	"github.com/virtspace/virtspace/internal/kube/controller"
)

func main() { os.Exit(command.Main(os.Args[1:], controller.DialLibvirt)) }
