package harness

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// deadlineVariable is the Unix time after which no test begins. CI sets it, since some of its machines are far slower than others.
const deadlineVariable = "VIRTSPACE_TEST_BEGIN_BY"

// begun has the top-level tests that are under way, which always run to their end.
var begun sync.Map

func skipIfLate(t testing.TB) {
	t.Helper()
	name, _, _ := strings.Cut(t.Name(), "/")
	if _, underWay := begun.Load(name); underWay {
		return
	}
	if deadline, err := strconv.ParseInt(os.Getenv(deadlineVariable), 10, 64); err == nil && time.Now().Unix() > deadline {
		t.Skip("NOT TESTED: this machine is too slow to begin it within CI's time; run `make e2e`")
	}
	begun.Store(name, true)
}
