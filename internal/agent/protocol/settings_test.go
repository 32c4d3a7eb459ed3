package protocol

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var sampleSettings = Settings{
	InstanceID: "instance", Hash: "hash", Token: "token", Hostname: "db", Live: true, Seal: true, User: "dev",
	Template: true, Nested: true, Clone: &Clone{
		Entropy: []byte{1, 2, 3}, UnixMillis: 1700000000000, UUID: "uuid", MAC: "52:40:00:00:00:01",
		Address: netip.MustParsePrefix("10.0.0.2/24"), Gateway: netip.MustParseAddr("10.0.0.1"), Domain: "lab.internal",
	},
	AuthorizedKeys: []string{"ssh-ed25519 AAAA laptop"},
	Env:            map[string]string{"MiXed": `a "b" $c`, "PGPORT": "5432"},
	StartupScript:  "systemctl start postgresql\n",
	Probes:         []Probe{{TCP: ":5432"}, {HTTP: "http://localhost/health"}, {Command: "pg_isready"}},
	Mounts:         []Mount{{Tag: "mount0", Target: "/src", ReadOnly: true}},
}

func encode(t testing.TB, settings Settings) []byte {
	t.Helper()
	data, err := EncodeSettings(settings)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func checkDecodes(t *testing.T, volume []byte, want Settings) {
	t.Helper()
	got, err := DecodeSettings(bytes.NewReader(volume))
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); err != nil || diff != "" {
		t.Fatalf("error %v\n%s", err, diff)
	}
}

func TestSettingsSample(t *testing.T) {
	checkDecodes(t, checkSample(t, "settings-v1.txt", encode(t, sampleSettings)), sampleSettings)
}

func TestDecodeSettingsRefuses(t *testing.T) {
	good := string(encode(t, sampleSettings))
	for name, test := range map[string]struct{ volume, want string }{
		"empty":                  {"", "damaged"},
		"blank":                  {strings.Repeat("\x00", SettingsCapacity), "damaged"},
		"changed":                {strings.Replace(good, "5432", "5433", 1), "damaged"},
		"negative length":        {"virtspace-settings 1 -1 00000000\n", "damaged"},
		"huge length":            {"virtspace-settings 1 999999999999 00000000\n", "damaged"},
		"no JSON":                {"virtspace-settings 1 0 00000000\n", "damaged"},
		"newer":                  {strings.Replace(good, " 1 ", " 2 ", 1), "has format 2"},
		"newer, with new header": {"virtspace-settings 2 zstd\n", "has format 2"},
	} {
		if _, err := DecodeSettings(strings.NewReader(test.volume)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestSettingsCapacity(t *testing.T) {
	settings := Settings{StartupScript: strings.Repeat("x", SettingsCapacity-1000)}
	settings.StartupScript += strings.Repeat("x", SettingsCapacity-len(encode(t, settings)))
	checkDecodes(t, encode(t, settings), settings)
	settings.StartupScript += "x"
	if _, err := EncodeSettings(settings); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("one byte too many: %v", err)
	}
}

func TestHalfWrittenSettingsAreOldNewOrRefused(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		generate := func() Settings {
			return Settings{
				Hash: randomText(random), StartupScript: randomText(random),
				Env:    map[string]string{randomText(random): randomText(random)},
				Probes: []Probe{{Command: randomText(random)}},
			}
		}
		older, newer := generate(), generate()
		volume, data := make([]byte, 4096), encode(t, newer)
		copy(volume, encode(t, older))
		copy(volume, data[:random.IntN(len(data))])
		if got, err := DecodeSettings(bytes.NewReader(volume)); err == nil && !cmp.Equal(got, older) && !cmp.Equal(got, newer) {
			t.Fatalf("seed %d: a mixture passed: %+v", seed, got)
		}
		copy(volume, data)
		checkDecodes(t, volume, newer)
	}
}

func FuzzDecodeSettings(f *testing.F) {
	f.Add(encode(f, sampleSettings))
	f.Add([]byte("virtspace-settings 1 2 a3a6bf43\n{}"))
	f.Fuzz(func(t *testing.T, volume []byte) {
		if settings, err := DecodeSettings(bytes.NewReader(volume)); err == nil {
			checkDecodes(t, encode(t, settings), settings)
		}
	})
}
