//go:build e2e

package boot

import (
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestWorkspacesReachEachOtherButNoOtherProject(t *testing.T) {
	harness.Long(t, "three more boots")
	t.Parallel()
	ours := harness.NewProject(t, "neighbours", "workspaces: {web: {@small@, count: 2}}")
	theirs := harness.NewProject(t, "strangers", "workspaces: {db: {@small@}}")
	ours.OK("up")
	theirs.OK("up")

	ours.Shell("web-0", "ping -c 1 -W 10 web-1 && ping -c 1 -W 10 web-1.neighbours.internal")
	ours.Run("exec", "web-0", "--", "ping", "-c", "1", "-W", "2", theirs.List()["db"].IP).Exits(t, 1, "100% packet loss")

	ours.OK("down", "--yes")
	ours.Gone()
}
