package spec

import (
	"strings"
	"testing"
)

var sampleHosts = []Host{
	{Name: "worker0", IP: ip("10.77.0.21"), MAC: "52:54:00:aa:00:21"},
	{Name: "worker1", IP: ip("10.77.0.22"), MAC: "52:54:00:aa:00:22"},
	{Name: "worker2", IP: ip("10.77.0.23"), MAC: "52:54:00:aa:00:23"},
}

// csvOf writes sampleHosts below head, each by filling in row.
func csvOf(head, row string) string {
	for _, host := range sampleHosts {
		head += strings.NewReplacer(
			"$name", host.Name, "$NAME", strings.ToUpper(host.Name), "$ip", host.IP.String(),
			"$mac", host.MAC, "$MAC", strings.ToUpper(strings.ReplaceAll(host.MAC, ":", "-")),
		).Replace(row)
	}
	return head
}

func TestCSVForms(t *testing.T) {
	for form, text := range map[string]string{
		"other order and case": csvOf("MAC Address;Host_Name;IP-Address\n", "$MAC;$NAME;$ip\n"),
		"tabs":                 csvOf("notes\tname\tip\tmac\n", "\t$name\t$ip\t$mac\n"),
		"title and empty rows": csvOf("Workers, rack 3;;\n;;\n\nname;ip;mac\n", "$name;$ip;$mac\n;;\n"),
		"title like a heading": csvOf("Host\nname,ip,mac\n", "$name,$ip,$mac\n"),
		"title with address":   csvOf("Subnet,10.77.0.0/24\nname,ip,mac\n", "$name,$ip,$mac\n"),
		"sep line":             csvOf("sep=;\nname;ip;mac\n", "$name;$ip;$mac\n"),
		"quotes and spaces":    csvOf(`"name", "ip", "mac"`+"\n", "\"$name\u00a0\", \" $ip\", $mac \n"),
		"other columns":        csvOf(",name,bmc,ip,mac,notes,\n", ",$name,10.9.9.9,$ip,$mac,\"two\nlines, here\",\n"),
		"bare quote":           csvOf("name,ip,mac,notes\n", "$name,$ip,$mac,19\" rack\n"),
		"comments":             csvOf("name,ip,mac\n#old,10.77.0.9,\n", "$name,$ip,$mac\nname,ip,mac\n"),
		"no header":            csvOf("", "$ip,$mac,$name\n"),
	} {
		t.Run(form, func(t *testing.T) {
			got, err := withFile(t, "hosts", text)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, got.Hosts, sampleHosts)
		})
	}
}

func TestCSVWithFewerColumns(t *testing.T) {
	for text, want := range map[string][]Host{
		"name\na\nhost\n":                            {{Name: "a"}, {Name: "host"}},
		"name;ip;mac\na;;\n":                         {{Name: "a"}},
		"name,ip,mac\na,10.0.0.5\nb,,525400aa0001\n": {{Name: "a", IP: ip("10.0.0.5")}, {Name: "b", MAC: "52:54:00:aa:00:01"}},
	} {
		got, err := withFile(t, "hosts", text)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, got.Hosts, want)
	}
}

func TestNoRowsIsNoWishForNoMachines(t *testing.T) {
	for _, text := range []string{
		"name,ip,mac", "name\n", "Workers\nname;ip;mac\n;;\n\n", "name,ip\n#a,10.0.0.5\n", "name,ip\nname,ip\n", "#a,10.0.0.5,52:54:00:00:00:01\n",
		savedAs("name\tip\n")["UTF-16LE"],
	} {
		_, err := withFile(t, "hosts", text)
		wantErrors(t, err, "the table has no rows")
	}
	checkRefusals(t, []refusal{
		{"workspaces:\n  w:\n    image: a\n    hosts:\n    # - {name: a}\n", "there are no rows"},
		{"workspaces:\n  # w: {image: a}\n", "workspaces is missing"},
	})
	equal(t, len(mustParse(t, "workspaces: {}").Workspaces), 0)
}

func TestCSVErrorsNameTheRow(t *testing.T) {
	_, err := withFile(t, "hosts", `Workers
name,ip,mac

a,10.0.0.5,52:54:00:00:00:01
b,10.0.0.5,53:54:00:00:00:02
A,10.0.9.6,52:54:00:00:00:01
`)
	wantErrors(t, err,
		"file:5: workspaces.w.hosts[row 5].mac: 53:54:00:00:00:02 is a multicast MAC",
		"file:5: workspaces.w.hosts[row 5].ip: b and a (line 4 of file) both have the address 10.0.0.5",
		"file:6: workspaces.w.hosts[row 6].name: there is a machine called a already, from line 4 of file",
		"file:6: workspaces.w.hosts[row 6].mac: a and a (line 4 of file) both have the MAC",
		"file:6: workspaces.w.hosts[row 6].ip: 10.0.9.6 is outside the subnet 10.0.0.0/24",
	)
}

func TestCSVRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "found no table of hosts",
		"a,b\n1,2\n":                           "found no table of hosts",
		"PK\x03\x04\x14\x00zip":                "save the file as UTF-8 CSV",
		"name,host,ip\na,b,10.0.0.5\n":         `the columns "name" and "host" both mean name`,
		"name,addr\na,10.0.0.5\n":              `column 2 ("addr") holds addresses`,
		"name,ip\n,10.0.0.5\n":                 "file:2: workspaces.w.hosts: the row has no name",
		"name,ip\na,10.0.0.5\nTotal,\n":        "may be a heading or a total",
		"name,ip\na,10.0.0.5,x\n":              "the row has 3 cells",
		"name,notes\na,\"open\nb,x\n":          "file:2: workspaces.w.hosts: a quote in this row is not closed",
		"name\n" + strings.Repeat("a\n", 1001): "limit of 1000 machines",
		strings.Repeat("\n", 1<<20+1):          "larger than the limit of 1MiB",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := withFile(t, "hosts", text)
			wantErrors(t, err, want)
		})
	}
}
