// Command virtspace turns one YAML file into ready libvirt VMs.
package main

import (
	"os"

	"github.com/virtspace/virtspace/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
