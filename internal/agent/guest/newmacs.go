//go:build linux

package guest

import (
	"errors"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

// followMACs must run before the network is set up. cloud-init has bound that to the MACs of the first boot, and does not look again.
func (n *network) followMACs(cards []protocol.Card) (err error) {
	for _, card := range cards {
		for _, former := range card.FormerMACs {
			if former != card.MAC {
				err = errors.Join(err, n.rewriteMACs([]savedCard{{MAC: former, Files: n.filesNaming(former)}}, []string{card.MAC}))
			}
		}
	}
	return err
}
