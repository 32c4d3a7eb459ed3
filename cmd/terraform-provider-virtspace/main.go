// Command terraform-provider-virtspace is the plugin that OpenTofu and Terraform run.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/virtspace/virtspace/internal/provider"
)

func main() {
	if err := provider.Serve(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "terraform-provider-virtspace:", err)
		os.Exit(1)
	}
}
