// Package version holds the build's version.
package version

// Version is set by the Makefile, from git.
var Version = "dev"
