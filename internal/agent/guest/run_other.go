//go:build !linux

package guest

import "errors"

// Run fails: workspaces are Linux guests.
func Run() error { return errors.New("the agent runs in Linux guests only") }

// GrowEarly fails as Run does.
func GrowEarly() error { return Run() }

// CompleteNetwork leaves the failing to GrowEarly.
func CompleteNetwork() error { return nil }

// Start fails as Run does.
func Start() error { return Run() }

// Revive fails as Run does.
func Revive() error { return Run() }

// Install fails as Run does.
func Install() error { return Run() }
