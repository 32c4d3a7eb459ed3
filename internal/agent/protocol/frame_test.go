package protocol

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write the samples in testdata anew")

// checkSample compares with a file that running guests still speak: a change needs a new version.
func checkSample(t *testing.T, name string, got []byte) []byte {
	t.Helper()
	if *update {
		if err := os.WriteFile("testdata/"+name, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	sample, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(sample), string(got)); diff != "" {
		t.Errorf("%s (-sample +got):\n%s", name, diff)
	}
	return sample
}

func frames[M Message](t testing.TB, messages ...M) []byte {
	t.Helper()
	var stream bytes.Buffer
	for _, message := range messages {
		if err := WriteFrame(&stream, message); err != nil {
			t.Fatal(err)
		}
	}
	return stream.Bytes()
}

func readAll[M Message](t testing.TB, stream io.Reader) []M {
	t.Helper()
	var messages []M
	for reader := NewFrameReader[M](stream); ; {
		message, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return messages
		}
		if err != nil {
			t.Fatal(err)
		}
		messages = append(messages, message)
	}
}

func randomText(random *rand.Rand) string {
	pieces := []string{"a", "Z", " ", "\n", "\r", "\x00", `"`, `\`, "$", "<", "é", "\u2028", "🙂", frameMagic}
	var text strings.Builder
	for range random.IntN(30) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

var sampleRequests = []Request{
	{Version: 1, ID: "1", Op: OpPing},
	{Version: 1, ID: "2", Op: OpStatus, Revision: 7, WaitMillis: 1000},
	{Version: 1, ID: "3", Op: OpLogs, Cursor: 40},
	{Version: 1, ID: "4", Op: OpSync},
	{Version: 1, ID: "5", Op: OpAuthorize, PublicKey: "ssh-ed25519 AAAA"},
	{Version: 1, ID: "6", Op: OpSetClock, UnixMillis: 1700000000000},
	{Version: 1, ID: "7", Op: OpAccept},
	{Version: 1, ID: "8", Op: OpDeliver, Challenge: "nonce", Part: &Part{Signature: "5ig", Offset: 2, Total: 5, Data: []byte("abc")}},
}

var sampleResponses = []Response{
	{Version: 1, ReplyTo: "1"},
	{Version: 1, ReplyTo: "2", Status: &Status{
		AgentVersion: "1.0.0", BootID: "boot", Revision: 8, InstanceID: "instance", SettingsHash: "hash",
		Stage: StageFailed, Detail: "cloud-init failed",
		Failure:  &Failure{Stage: StageCloudInit, Message: "cloud-init failed", Output: []string{"oops"}, FirstBoot: true},
		Warnings: []string{"a warning"}, Hostname: "db", HostKeys: []string{"ssh-ed25519 AAAA"},
		Interfaces: []Interface{{Name: "eth0", MAC: "52:54:00:00:00:01", Addresses: []string{"10.77.0.2/24"}}},
		Hardware:   &Hardware{CPUs: 2, CPUModel: "QEMU", MemoryBytes: 1 << 30, Disks: []BlockDisk{{Name: "vda", Serial: SerialRoot, SizeBytes: 1 << 34}}},
	}},
	{Version: 1, ReplyTo: "3", Logs: &Logs{
		BootID: "boot", Lines: []LogLine{{UnixMillis: 1700000000000, Stage: StageStartupScript, Text: "hello"}}, Next: 43, End: 43, Dropped: 2,
	}},
	{Version: 1, ReplyTo: "5", Error: "cannot authorize the key"},
	{Version: 1, ReplyTo: "8", Status: &Status{Stage: StageSetup}, Proof: Prove("token", "nonce", "domain", Status{Stage: StageSetup})},
}

func TestFrameSamples(t *testing.T) {
	requests := checkSample(t, "requests-v1.txt", frames(t, sampleRequests...))
	if diff := cmp.Diff(sampleRequests, readAll[Request](t, bytes.NewReader(requests))); diff != "" {
		t.Error(diff)
	}
	responses := checkSample(t, "responses-v1.txt", frames(t, sampleResponses...))
	if diff := cmp.Diff(sampleResponses, readAll[Response](t, bytes.NewReader(responses))); diff != "" {
		t.Error(diff)
	}
}

func TestReaderTakesWhatATerminalMakesOfFrames(t *testing.T) {
	stream := strings.Repeat("x", 3*MaxFrame) + strings.ReplaceAll(string(frames(t, sampleRequests...)), "\n", "\r\n")
	if diff := cmp.Diff(sampleRequests, readAll[Request](t, iotest.HalfReader(strings.NewReader(stream)))); diff != "" {
		t.Error(diff)
	}
}

func TestLongestFrame(t *testing.T) {
	longest := Request{ID: strings.Repeat("x", MaxFrame-len(frames(t, Request{})))}
	if got := readAll[Request](t, bytes.NewReader(frames(t, longest))); len(got) != 1 || got[0] != longest {
		t.Error("a frame of MaxFrame bytes was lost")
	}
	longest.ID += "x"
	var stream bytes.Buffer
	if err := WriteFrame(&stream, longest); err == nil || stream.Len() > 0 {
		t.Errorf("one byte more: wrote %d bytes, error %v", stream.Len(), err)
	}
}

func TestExactlyTheIntactFramesArrive(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var stream []byte
		var intact []Request
		for range 10 {
			request := Request{ID: randomText(random), PublicKey: randomText(random), Cursor: random.Uint64()}
			frame := frames(t, request)
			at := 1 + random.IntN(len(frame)-2)
			switch random.IntN(5) {
			case 0: // a killed sender
				frame = frame[:at]
			case 1: // a dropped burst
				frame = append(frame[:at], frame[at+1:]...)
			case 2:
				frame[at] ^= 1 << random.IntN(8)
			default:
				intact = append(intact, request)
				frame = append(frame, randomText(random)...)
			}
			stream = append(stream, frame...)
		}
		if diff := cmp.Diff(intact, readAll[Request](t, iotest.OneByteReader(bytes.NewReader(stream)))); diff != "" {
			t.Fatalf("seed %d:\n%s", seed, diff)
		}
	}
}

func FuzzFrameReader(f *testing.F) {
	f.Add(frames(f, sampleResponses...))
	f.Add([]byte("virtspace 00000000 \n"))
	f.Fuzz(func(t *testing.T, noise []byte) {
		want := sampleResponses[1]
		got := readAll[Response](t, io.MultiReader(bytes.NewReader(noise), bytes.NewReader(frames(t, want))))
		if len(got) == 0 || !cmp.Equal(got[len(got)-1], want) {
			t.Errorf("the frame after the noise was lost: %+v", got)
		}
	})
}
