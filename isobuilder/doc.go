// Package isobuilder makes what a guest reads at its first boot: the NoCloud
// seed, the tools ISO, a discovery ISO that carries the agent script, and an
// Ignition config. Equal inputs give equal bytes.
package isobuilder
