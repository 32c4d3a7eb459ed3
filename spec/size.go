package spec

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

const sizePattern = `^\s*([0-9]{1,20}(?:\.[0-9]{1,20})?)\s*([kKmMgGtT])([iI]?)([bB]?)\s*$`

var (
	sizeSyntax = regexp.MustCompile(sizePattern)
	bareNumber = regexp.MustCompile(`^[0-9]{1,20}(\.[0-9]{1,20})?$`)
)

// sizeRule is how one kind of size is read.
type sizeRule struct {
	// decimalBase is what KB stands for.
	decimalBase int64
	// A size is rounded up to step, as libvirt would round it.
	step, least, most Size
}

var (
	memorySizes = sizeRule{decimalBase: 1024, step: 1 << 20, least: 32 << 20, most: 16 << 40}
	diskSizes   = sizeRule{decimalBase: 1000, step: 1 << 10, least: 1 << 20, most: 256 << 40}
)

func (r sizeRule) parse(text string) (Size, error) {
	match := sizeSyntax.FindStringSubmatch(text)
	switch {
	case bareNumber.MatchString(text):
		return 0, fmt.Errorf("%[1]s has no unit: write %[1]sGiB or %[1]sMiB", text)
	case match == nil:
		return 0, fmt.Errorf("%q is not a size: write a number and a unit, such as 512MiB or 1.5GiB", clip(text))
	}
	base := int64(1024)
	if match[3] == "" && match[4] != "" {
		base = r.decimalBase
	}
	amount, _ := new(big.Rat).SetString(match[1])
	for range strings.Index("kmgt", strings.ToLower(match[2])) + 1 {
		amount.Mul(amount, big.NewRat(base, 1))
	}
	if amount.Cmp(big.NewRat(int64(r.least), 1)) < 0 || amount.Cmp(big.NewRat(int64(r.most), 1)) > 0 {
		return 0, fmt.Errorf("%s is out of range: use %s to %s", clip(text), r.least, r.most)
	}
	amount.Quo(amount, big.NewRat(int64(r.step), 1))
	steps := Size(new(big.Int).Quo(amount.Num(), amount.Denom()).Uint64())
	if !amount.IsInt() {
		steps++
	}
	return steps * r.step, nil
}

// String returns the size as a manifest would spell it, such as 2GiB or 150GB.
// A size that is no whole number of MiB or MB is rounded to two decimals.
func (s Size) String() string {
	type unit struct {
		name string
		size Size
	}
	tib, gib, mib, kib := unit{"TiB", 1 << 40}, unit{"GiB", 1 << 30}, unit{"MiB", 1 << 20}, unit{"KiB", 1 << 10}
	for _, u := range []unit{tib, gib, mib, {"TB", 1e12}, {"GB", 1e9}, {"MB", 1e6}} {
		if s > 0 && s%u.size == 0 {
			return fmt.Sprintf("%d%s", s/u.size, u.name)
		}
	}
	for _, u := range []unit{tib, gib, mib, kib} {
		if s >= u.size {
			number := strconv.FormatFloat(float64(s)/float64(u.size), 'f', 2, 64)
			return strings.TrimSuffix(strings.TrimRight(number, "0"), ".") + u.name
		}
	}
	return fmt.Sprintf("%dB", uint64(s))
}

// Rounded has at most one decimal, for people to read.
func (s Size) Rounded() string {
	value, unit := float64(s)/(1<<10), "KiB"
	for _, larger := range []string{"MiB", "GiB", "TiB"} {
		if value >= 1<<10 {
			value, unit = value/(1<<10), larger
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + unit
}
