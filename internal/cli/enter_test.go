package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestCopyArguments(t *testing.T) {
	for args, want := range map[string]string{
		"a b dev:":            "up dev [a b] .",
		"./a:b dev:~/x":       "up dev [./a:b] ./x",
		"a.b:c :d dev:/e:f":   "up dev [a.b:c :d] /e:f",
		"dev:~ dev:/etc here": "down dev [. /etc] here",
		"a b":                 "refused",
		"dev:a db:b":          "refused",
		"dev:a db:b here":     "refused",
		"dev:a b here":        "refused",
	} {
		got := "refused"
		if name, job, err := parseCopy(strings.Fields(args)); err == nil {
			got = fmt.Sprint(map[bool]string{true: "up ", false: "down "}[job.Upload], name, " ", job.Sources, " ", job.Target)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestForwardArguments(t *testing.T) {
	for text, want := range map[string]string{"80": "80 127.0.0.1:80", "0:80": "0 127.0.0.1:80", "8080:db:5432": "8080 db:5432"} {
		if local, target, err := parseForward(text); err != nil || local+" "+target != want {
			t.Errorf("%s: got %s %s, %v", text, local, target, err)
		}
	}
	for _, text := range []string{"", "0", "80:00", "http", "65536", "-1", "db:80", "80:", "80::80", "1:2:3:4"} {
		if _, _, err := parseForward(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
