package protocol

import (
	"bytes"
	"strings"
	"testing"
)

func TestProofCountsForOneTokenChallengeDomainAndStatus(t *testing.T) {
	status := Status{BootID: "boot", InstanceID: "instance", SettingsHash: "hash", Stage: StageReady}
	response := Response{Status: &status, Proof: Prove("token", "nonce", "ABC", status)}
	if !response.Proves("token", "nonce", "abc") {
		t.Error("an honest proof is refused")
	}
	if withoutSMBIOS := (Response{Status: &status, Proof: Prove("token", "nonce", "", status)}); !withoutSMBIOS.Proves("token", "nonce", "abc") {
		t.Error("a guest that cannot see its UUID is refused")
	}
	claiming := func(change func(*Status)) bool {
		changed := status
		change(&changed)
		return Response{Status: &changed, Proof: response.Proof}.Proves("token", "nonce", "abc")
	}
	for name, counts := range map[string]bool{
		"another token":     response.Proves("other", "nonce", "abc"),
		"another challenge": response.Proves("token", "other", "abc"),
		"another domain":    response.Proves("token", "nonce", "abd"),
		"shifted fields":    response.Proves("token", "noncea", "bc"),
		"no proof":          Response{Status: &status}.Proves("token", "nonce", "abc"),
		"no status":         Response{Proof: response.Proof}.Proves("token", "nonce", "abc"),
		"another boot":      claiming(func(s *Status) { s.BootID = "other" }),
		"another instance":  claiming(func(s *Status) { s.InstanceID = "other" }),
		"other settings":    claiming(func(s *Status) { s.SettingsHash = "other" }),
		"another stage":     claiming(func(s *Status) { s.Stage = StageProbes }),
	} {
		if counts {
			t.Errorf("%s counts", name)
		}
	}
}

func TestPartsFitFramesAndLeaveTheTokenOut(t *testing.T) {
	settings := Settings{Token: "the-token", StartupScript: strings.Repeat("x", SettingsCapacity-1000)}
	parts, err := Parts(settings)
	if err != nil {
		t.Fatal(err)
	}
	var whole []byte
	for _, part := range parts {
		if part.Offset != len(whole) {
			t.Fatalf("a part at %d follows %d bytes", part.Offset, len(whole))
		}
		frames(t, Request{Op: OpDeliver, Part: &part})
		whole = append(whole, part.Data...)
	}
	if bytes.Contains(whole, []byte(settings.Token)) {
		t.Error("the token is sent")
	}
	if !parts[0].Signs(settings.Token, whole) || parts[0].Signs("other", whole) || parts[0].Signs(settings.Token, whole[1:]) {
		t.Error("the signature does not stand for this token and these bytes alone")
	}
	settings.Token = ""
	checkDecodes(t, whole, settings)
}
