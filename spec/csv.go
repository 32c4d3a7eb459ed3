package spec

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const separators = ",;\t|"

// The columns of a table of hosts. The first three are in the order of an inline row.
const (
	ipColumn = iota
	macColumn
	nameColumn
	ip6Column
	cpusColumn
	memoryColumn
	diskColumn
	roleColumn
)

// headingUnit ends a heading such as "RAM (GB)", and then goes for the bare numbers below it.
var headingUnit = regexp.MustCompile(`(?:in)?([mgt]i?b)$`)

var (
	columnNames    = [...]string{ipColumn: "ip", macColumn: "mac", nameColumn: "name", ip6Column: "ip6", cpusColumn: "cpus", memoryColumn: "memory", diskColumn: "disk", roleColumn: "role"}
	columnHeadings = [...][]string{
		ipColumn:     {"ip", "ipaddress", "ipaddr", "ipv4", "ipv4address", "address"},
		macColumn:    {"mac", "macaddress", "macaddr", "hwaddr", "hardwareaddress"},
		nameColumn:   {"name", "hostname", "host", "node", "nodename", "machine"},
		ip6Column:    {"ip6", "ipv6", "ip6address", "ipv6address"},
		cpusColumn:   {"cpus", "cpu", "vcpus", "vcpu", "cores"},
		memoryColumn: {"memory", "mem", "ram"},
		diskColumn:   {"disk", "disksize", "rootdisk"},
		roleColumn:   {"role"},
	}
)

// record is a row of a CSV file that is not empty.
type record struct {
	line  int
	cells []string
}

// columns holds each column's index in a record, or -1.
type columns [len(columnNames)]int

// parseHostsCSV reads a table as spreadsheets save it. It returns the cells in
// the order of the columns above, and leaves their checking to the caller.
func parseHostsCSV(data []byte) ([]record, Errors) {
	text := cleanText(data)
	if errs := checkUTF8(text); errs != nil {
		errs[0].Message += ` CSV, which Excel calls "CSV UTF-8"`
		return nil, errs
	}
	if errs := checkCSVSize(text); errs != nil {
		return nil, errs
	}
	var best table
	for _, separator := range separators {
		if candidate := findTable(text, separator); candidate.score > best.score {
			best = candidate
		}
	}
	if best.score == 0 {
		return nil, Errors{{Line: 1, Message: "found no table of hosts: start with a header row such as name,ip,mac"}}
	}
	if errs := best.checkQuotes(text); errs != nil {
		return nil, errs
	}
	if errs := best.checkHeader(); errs != nil {
		return nil, errs
	}
	return best.hosts()
}

// checkCSVSize bounds the memory that reading takes. Rows of nothing but
// separators, of which a spreadsheet may save very many, are not kept.
func checkCSVSize(text []byte) Errors {
	number, cells := 0, 0
	for line := range bytes.Lines(text) {
		number++
		if len(line) > int(maxCSVRow) {
			return Errors{{Line: number, Message: fmt.Sprintf("the line is longer than the limit of %s: remove the columns that are not needed", maxCSVRow)}}
		}
		if len(bytes.Trim(line, separators+" \n")) == 0 {
			continue
		}
		for _, separator := range separators {
			cells += bytes.Count(line, []byte{byte(separator)})
		}
		if cells++; cells > maxWritten {
			return Errors{{Line: number, Message: fmt.Sprintf("the table has more cells than the limit of %d: remove the rows and columns that are not needed", maxWritten)}}
		}
	}
	return nil
}

// table is one reading of a file, by one separator.
type table struct {
	separator rune
	// score is how well the reading fits; 0 is not at all.
	score   int
	columns columns
	// header has no cells if the file has none.
	header record
	width  int
	rows   []record
}

func newCSVReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

func readRecords(text []byte, separator rune) []record {
	reader := newCSVReader(text, separator)
	reader.LazyQuotes = true
	var records []record
	for {
		// With lazy quotes, only the end of the text is an error.
		cells, err := reader.Read()
		if err != nil {
			return records
		}
		for i, cell := range cells {
			cells[i] = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
		}
		if strings.Join(cells, "") != "" {
			line, _ := reader.FieldPos(0)
			records = append(records, record{line, cells})
		}
	}
}

func findTable(text []byte, separator rune) table {
	records := readRecords(text, separator)
	t := table{separator: separator}
	for i, r := range records {
		if t.score > 0 && r.holdsAddress() {
			break
		}
		// A title can be a lone "Host", so the fullest header before the data wins.
		if found, count := r.columnsBy(headingOf); found[nameColumn] >= 0 && !r.holdsAddress() && count+1 > t.score {
			t.score, t.columns, t.header, t.width, t.rows = count+1, found, r, len(r.cells), records[i+1:]
		}
	}
	if t.score == 0 && len(records) > 0 {
		// Without a header, only a first row that leaves no doubt will do.
		filled := slices.DeleteFunc(slices.Clone(records[0].cells), func(cell string) bool { return cell == "" })
		if found, count := records[0].columnsBy(contentOf); count == hostRow.most && len(filled) == count {
			t.score, t.columns, t.width, t.rows = 1, found, len(records[0].cells), records
		}
	}
	return t
}

func (r record) holdsAddress() bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool { return contentOf(cell) == ipColumn || contentOf(cell) == macColumn })
}

func (r record) cell(index int) string {
	if index < 0 || index >= len(r.cells) {
		return ""
	}
	return r.cells[index]
}

// columnsBy finds the first cell of each meaning, and counts the meanings found.
func (r record) columnsBy(meaning func(string) int) (found columns, count int) {
	for column := range found {
		found[column] = -1
	}
	for i, cell := range r.cells {
		if column := meaning(cell); column >= 0 && found[column] < 0 {
			found[column] = i
			count++
		}
	}
	return found, count
}

// headingOf returns the column that a header cell names, or -1.
func headingOf(cell string) int {
	heading, unit := splitHeading(cell)
	column := slices.IndexFunc(columnHeadings[:], func(headings []string) bool { return slices.Contains(headings, heading) })
	if unit != "" && column != memoryColumn && column != diskColumn {
		return -1
	}
	return column
}

func splitHeading(cell string) (heading, unit string) {
	heading = notLabel.ReplaceAllString(strings.ToLower(clip(cell)), "")
	if match := headingUnit.FindStringSubmatch(heading); match != nil {
		return strings.TrimSuffix(heading, match[0]), match[1]
	}
	return heading, ""
}

// cellsOf puts a row in the order of the columns.
func (t table) cellsOf(r record) (cells []string) {
	for _, index := range t.columns {
		cell := r.cell(index)
		if bareNumber.MatchString(cell) {
			_, unit := splitHeading(t.header.cell(index))
			cell += unit
		}
		cells = append(cells, cell)
	}
	cells[cpusColumn] = strings.TrimSuffix(cells[cpusColumn], ".0") // as pandas writes a column with gaps
	return cells
}

func (t table) addressesOf(r record) string {
	return r.cell(t.columns[ipColumn]) + r.cell(t.columns[ip6Column]) + r.cell(t.columns[macColumn])
}

// contentOf returns the column that a cell's content fits, or -1.
func contentOf(cell string) int {
	address, _, _ := strings.Cut(cell, "/")
	_, isMAC := parseHardwareAddress(cell)
	switch {
	case cell == "":
		return -1
	case looksLikeIP(address):
		return ipColumn
	case isMAC:
		return macColumn
	}
	return nameColumn
}

// checkQuotes refuses a stray quote that has swallowed the rows after it.
func (t table) checkQuotes(text []byte) Errors {
	spansLines := func(cell string) bool { return strings.Contains(cell, "\n") }
	if !slices.ContainsFunc(append(t.rows, t.header), func(r record) bool { return slices.ContainsFunc(r.cells, spansLines) }) {
		return nil
	}
	_, err := newCSVReader(text, t.separator).ReadAll()
	if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
		return Errors{{Line: parseErr.StartLine, Message: "a quote in this row is not closed: close or remove it"}}
	}
	return nil
}

// checkHeader refuses a header that would have addresses ignored or mixed up.
func (t table) checkHeader() Errors {
	for i, heading := range t.header.cells {
		if column := headingOf(heading); column >= 0 && t.columns[column] != i {
			return Errors{{Line: t.header.line, Message: fmt.Sprintf("the columns %q and %q both mean %s: rename or remove one",
				clip(t.header.cells[t.columns[column]]), clip(heading), columnNames[column])}}
		}
	}
	var errs Errors
	missing := map[int]bool{ipColumn: t.columns[ipColumn] < 0, macColumn: t.columns[macColumn] < 0}
	for _, r := range t.rows {
		for i, cell := range r.cells {
			if column := contentOf(cell); missing[column] && !slices.Contains(t.columns[:], i) {
				missing[column] = false
				errs = append(errs, Error{Line: t.header.line, Message: fmt.Sprintf("column %d (%q) holds addresses, but no column is called %[3]s: call it %[3]s, or add an empty %[3]s column",
					i+1, clip(t.header.cell(i)), columnNames[column])})
			}
		}
	}
	return errs
}

func (t table) hosts() ([]record, Errors) {
	var hosts []record
	var errs Errors
	anyAddress := slices.ContainsFunc(t.rows, func(r record) bool {
		return !slices.Equal(r.cells, t.header.cells) && t.addressesOf(r) != ""
	})
	for _, r := range t.rows {
		host := record{r.line, t.cellsOf(r)}
		switch {
		case strings.HasPrefix(r.cells[0], "#"), slices.Equal(r.cells, t.header.cells):
		case len(hosts)+len(errs) == maxMachines:
			return nil, Errors{{Line: r.line, Message: fmt.Sprintf("the table has more rows than the limit of %d machines", maxMachines)}}
		case len(r.cells) > t.width && strings.Join(r.cells[t.width:], "") != "":
			errs = append(errs, Error{Line: r.line, Message: fmt.Sprintf("the row has %d cells, and the table %d columns: quote cells that hold %q", len(r.cells), t.width, t.separator)})
		case host.cells[nameColumn] == "":
			errs = append(errs, Error{Line: r.line, Message: "the row has no name: fill it in, or start the row with # to skip it"})
		case anyAddress && t.addressesOf(r) == "":
			errs = append(errs, Error{Line: r.line, Message: fmt.Sprintf("%q has neither IP nor MAC, so it may be a heading or a total: give it one, or start the row with # to skip it", clip(host.cells[nameColumn]))})
		default:
			hosts = append(hosts, host)
		}
	}
	// An export that went wrong must not read as a wish to delete every machine.
	if len(hosts)+len(errs) == 0 {
		return nil, Errors{{Line: max(t.header.line, 1), Message: "the table has no rows: add one for each machine, or write `hosts: []` in the manifest to have none"}}
	}
	return hosts, errs
}
