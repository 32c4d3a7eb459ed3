// Package script holds the shell script that installs and starts the agent in a guest.
package script

import _ "embed"

//go:embed agent.sh
var text string

// Text returns the script. It is POSIX sh, and safe as the body of a MIME part.
func Text() string { return text }
