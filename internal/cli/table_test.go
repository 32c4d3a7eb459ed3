package cli

import "testing"

func TestTablesFitTheirWidth(t *testing.T) {
	rows := [][]string{{"NAME", "IP", "IMAGE"}, {"db", "10.208.0.2", "https://images.example/a/long/名前.qcow2"}, {"web", "", "debian-13"}}
	for width, want := range map[int]string{
		0:  "NAME  IP          IMAGE\ndb    10.208.0.2  https://images.example/a/long/名前.qcow2\nweb   -           debian-13\n",
		51: "NAME  IP          IMAGE\ndb    10.208.0.2  https://images.example/a/long/名…\nweb   -           debian-13\n",
		30: "NAME  IP\ndb    10.208.0.2\nweb   -\n",
		3:  "NA…\ndb\nweb\n",
	} {
		if got := tableText(rows, width); got != want {
			t.Errorf("in %d columns:\n%s", width, got)
		}
	}
}
