package cli

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

const (
	columnGap = 2
	// shortestCut leaves names, addresses and times whole.
	shortestCut = 20
)

// printTable fits the rows to a terminal, and gives a pipe all of them. The first is the heading.
func (t *terminal) printTable(rows [][]string) error {
	t.progress.pause()
	width := 0
	if file, ok := t.stdout.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd())) // what is no terminal has none
	}
	_, err := io.WriteString(t.stdout, tableText(rows, width))
	return err
}

func tableText(rows [][]string, width int) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(cell), 1)
		}
	}
	if width > 0 && len(widths) > 1 { // a lone value is of no use unless it is whole
		widths = narrowed(widths, width)
	}
	var text strings.Builder
	for _, row := range rows {
		line := ""
		for i, room := range widths {
			line += runewidth.FillRight(runewidth.Truncate(cmp.Or(row[i], "-"), room, "…"), room+columnGap)
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return text.String()
}

// narrowed cuts long columns first, and then leaves out those on the right.
func narrowed(natural []int, width int) []int {
	widths := slices.Clone(natural)
	total := func() (sum int) {
		for _, room := range widths {
			sum += room + columnGap
		}
		return sum - columnGap
	}
	for total() > width {
		switch widest := slices.Index(widths, slices.Max(widths)); {
		case widths[widest] > shortestCut || len(widths) == 1:
			widths[widest]--
		default:
			return narrowed(natural[:len(widths)-1], width)
		}
	}
	return widths
}
