package spec

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const labelPattern = `[a-z0-9]([a-z0-9-]*[a-z0-9])?`

var (
	dnsLabel = regexp.MustCompile(`^` + labelPattern + `$`)
	notLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

// CheckName refuses what cannot name a workspace, machine, disk or image: all
// but a lower-case DNS label of at most 63 characters.
func CheckName(name string) error { return checkLabel(name, maxNameLength) }

// CheckProjectName is [CheckName] with a limit of 40 characters.
func CheckProjectName(name string) error { return checkLabel(name, maxProjectNameLength) }

func checkLabel(name string, limit int) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case !dnsLabel.MatchString(name):
		example := ""
		if label := toLabel(name, limit); label != "" {
			example = fmt.Sprintf(", as in %q", label)
		}
		return fmt.Errorf("%q is not a valid name: use lower-case letters, digits and inner hyphens%s", clip(name), example)
	case len(name) > limit:
		return fmt.Errorf("the name %q has %d characters: use at most %d", clip(name), len(name), limit)
	}
	return nil
}

// NameFromFolder returns a valid project name for any folder.
func NameFromFolder(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	base := norm.NFC.String(filepath.Base(dir))
	// The hash tells apart folders whose names have no Latin letter or digit.
	sum := sha256.Sum256([]byte(base))
	return cmp.Or(toLabel(base, maxProjectNameLength), fmt.Sprintf("project-%x", sum[:3]))
}

func toLabel(text string, limit int) string {
	unaccented := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(text))
	label := strings.Trim(notLabel.ReplaceAllString(unaccented, "-"), "-")
	return strings.TrimRight(label[:min(len(label), limit)], "-")
}

// isDNSName reports whether name is lower-case labels joined by dots.
func isDNSName(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if len(label) > maxNameLength || !dnsLabel.MatchString(label) {
			return false
		}
	}
	return len(name) <= 253
}
