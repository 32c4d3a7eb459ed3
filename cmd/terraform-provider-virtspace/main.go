// Command terraform-provider-virtspace is the plugin that OpenTofu and Terraform run.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/virtspace/virtspace/internal/provider"
)

func main() {
	serve := provider.Serve
	if slices.Equal(os.Args[1:], []string{"--lend"}) {
		serve = func(ctx context.Context) error { return provider.Lend(ctx, os.Stdin, os.Stdout) }
	}
	if err := serve(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "terraform-provider-virtspace:", err)
		os.Exit(1)
	}
}
