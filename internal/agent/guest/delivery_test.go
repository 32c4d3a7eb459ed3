//go:build linux

package guest

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const testToken = "the-token"

func saying(word string) protocol.Settings {
	return protocol.Settings{InstanceID: "i-1", Token: testToken, Hash: word, StartupScript: "echo " + word + " >>said"}
}

// bootWithSeed boots a guest that has no settings volume.
func (g *testGuest) bootWithSeed(seed protocol.Settings) {
	g.powerCycle()
	g.check(os.RemoveAll(g.path("/sys/block/vdz")))
	data, err := protocol.EncodeSettings(seed)
	g.check(err)
	g.write(protocol.SeedSettingsFile, base64.StdEncoding.EncodeToString(data))
	g.start()
}

func (g *testGuest) parts(settings protocol.Settings) []protocol.Part {
	parts, err := protocol.Parts(settings)
	g.check(err)
	return parts
}

func (g *testGuest) deliver(parts ...protocol.Part) (last protocol.Response) {
	for _, part := range parts {
		last = g.ask(protocol.Request{Op: protocol.OpDeliver, Part: &part})
	}
	return last
}

func TestAgentProvesItsTokenForItsOwnDomain(t *testing.T) {
	g := newGuest(t)
	g.write(domainUUIDFile, "this-domain\n")
	challenge := protocol.Request{Op: protocol.OpStatus, Challenge: "nonce"}
	g.start()
	equal(t, "proof without a token", g.ask(challenge).Proof, "")

	g.bootWithSeed(saying("one"))
	response := g.ask(challenge)
	equal(t, "proves it here", response.Proves(testToken, "nonce", "this-domain"), true)
	equal(t, "proves it elsewhere", response.Proves(testToken, "nonce", "that-domain"), false)

	g.deliver(g.parts(saying("two"))...)
	g.ready()
	response = g.ask(challenge)
	equal(t, "proves it after a delivery", response.Proves(testToken, "nonce", "this-domain"), true)
	var frame strings.Builder
	g.check(protocol.WriteFrame(&frame, response))
	if told := frame.String() + strings.Join(g.log(), "") + g.text(deliveredFile); strings.Contains(told, testToken) {
		t.Errorf("the token is in %s", told)
	}
}

func TestDeliveredSettingsLastUntilTheSeedChanges(t *testing.T) {
	g := newGuest(t)
	g.bootWithSeed(saying("one"))
	equal(t, "the seed's", g.ready().SettingsHash, "one")
	if status := g.deliver(g.parts(saying("two"))...).Status; status.SettingsHash != "two" {
		t.Errorf("after the delivery: %+v", status)
	}
	g.ready()
	for _, seed := range []string{"one", "three", "one"} {
		g.bootWithSeed(saying(seed))
		g.ready()
	}
	equal(t, "scripts", strings.Fields(g.text("/said")), []string{"one", "two", "two", "three", "one"})
}

func TestTokenAloneWaitsForADelivery(t *testing.T) {
	g := newGuest(t)
	g.bootWithSeed(protocol.Settings{InstanceID: "i-1", Token: testToken})
	g.await(protocol.StageSettings, "deliver")

	long := saying("long")
	long.StartupScript += " #" + strings.Repeat("x", 40<<10)
	parts := g.parts(long)
	equal(t, "after a gap", g.deliver(parts[0], parts[2]).Status.Stage, protocol.StageSettings)
	g.deliver(parts[0], parts[1], parts[1], parts[0], parts[2], parts[2])
	equal(t, "hash", g.ready().SettingsHash, "long")
	equal(t, "scripts", g.text("/said"), "long")
	equal(t, "keys without a user", g.exists(devKeys), false)
}

func TestDeliveriesThatAreRefusedChangeNothing(t *testing.T) {
	g := newGuest(t)
	g.start()
	contains(t, g.deliver(g.parts(saying("two"))...).Error, "settings volume")

	g.bootWithSeed(saying("one"))
	g.ready()
	foreign, badEnv := saying("two"), saying("two")
	foreign.Token, badEnv.Env = "other", map[string]string{"A=B": ""}
	contains(t, g.deliver(g.parts(foreign)...).Error, "not signed")
	contains(t, g.deliver(g.parts(badEnv)...).Error, "A=B")
	contains(t, g.deliver(protocol.Part{Total: protocol.SettingsCapacity + 1}).Error, "must have")
	contains(t, g.ask(protocol.Request{Op: protocol.OpDeliver}).Error, "must have")
	equal(t, "hash", g.ready().SettingsHash, "one")
	equal(t, "kept", g.exists(deliveredFile), false)
}

func TestDamagedSeedSettingsFail(t *testing.T) {
	g := newGuest(t)
	g.check(os.RemoveAll(g.path("/sys/block/vdz")))
	g.write(protocol.SeedSettingsFile, "not base64")
	g.start()
	g.await(protocol.StageFailed, "pass the script on unchanged")
}
