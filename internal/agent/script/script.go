// Package script holds the shell script that installs and starts the agent in a guest.
package script

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

//go:embed agent.sh
var text string

// Text returns the script. It is POSIX sh, and safe as the body of a MIME part.
func Text() string { return text }

// A here-document keeps the secrets out of any process's arguments.
const prelude = `%[1]s
(umask 022 && mkdir -p %[2]s) || exit 1
(umask 077 && cat >%[3]s.new) <<'END_OF_SETTINGS' || exit 1
%[4]sEND_OF_SETTINGS
mv -f %[3]s.new %[3]s || exit 1

%[5]s`

// WithSettings returns the script for a guest that has no settings volume.
func WithSettings(settings protocol.Settings) (string, error) {
	data, err := protocol.EncodeSettings(settings)
	if err != nil {
		return "", err
	}
	const bytesPerLine = 57
	var lines strings.Builder
	for piece := range slices.Chunk(data, bytesPerLine) {
		lines.WriteString(base64.StdEncoding.EncodeToString(piece) + "\n")
	}
	shebang, rest, _ := strings.Cut(text, "\n")
	return fmt.Sprintf(prelude, shebang, path.Dir(protocol.SeedSettingsFile), protocol.SeedSettingsFile, lines.String(), rest), nil
}
