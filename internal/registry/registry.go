// Package registry moves disk images to and from container registries, as KubeVirt's containerDisks: images with one file, in /disk.
package registry

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/stream"

	"github.com/virtspace/virtspace/internal/plaintext"
)

const (
	diskFolder = "disk"
	// qemuUser is whom KubeVirt runs QEMU as.
	qemuUser = 107
	// mostBesideDisk bounds what a layer may hold apart from the disk.
	mostBesideDisk = 4 << 30
)

// encrypted keeps passwords and images off plain HTTP, which the library would fall back on for any private address.
type encrypted struct{ http.RoundTripper }

func (e encrypted) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Hostname()
	if address, _ := netip.ParseAddr(host); request.URL.Scheme != "https" && host != "localhost" && !address.IsLoopback() {
		return nil, errors.New("plain HTTP is used only on loopback")
	}
	return e.RoundTripper.RoundTrip(request)
}

func options(ctx context.Context, arch string) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(encrypted{remote.DefaultTransport}),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}),
	}
}

// Pull passes the disk of an image to keep. It is whole, and as its digest says, only if Pull succeeds.
func Pull(ctx context.Context, reference, arch string, keep func(content io.Reader, size int64) error) error {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return err
	}
	image, err := remote.Image(ref, options(ctx, arch)...)
	if err != nil {
		return explain(ref, err)
	}
	config, err := image.ConfigFile()
	if err != nil {
		return explain(ref, err)
	}
	if config.Architecture != "" && config.Architecture != arch {
		return fmt.Errorf("it is for %.20q, and the workspace is for %s: set `arch`, or name another tag", config.Architecture, arch)
	}
	layers, err := image.Layers()
	for _, layer := range slices.Backward(layers) {
		if found, err := findDisk(layer, keep); found || err != nil {
			return explain(ref, err)
		}
	}
	if err == nil {
		err = errors.New("it has no file in /disk, so it is no containerDisk: name one that is, such as those that `virtspace image push` makes")
	}
	return explain(ref, err)
}

func findDisk(layer v1.Layer, keep func(io.Reader, int64) error) (found bool, err error) {
	content, err := layer.Uncompressed()
	if err != nil {
		return false, err
	}
	defer content.Close()
	bounded := &io.LimitedReader{R: content, N: mostBesideDisk}
	for files := tar.NewReader(bounded); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return false, fmt.Errorf("a layer is damaged, or has over %d GiB beside the disk: %w", mostBesideDisk>>30, err)
		}
		folder, file := path.Split(path.Clean("/" + header.Name))
		if folder != "/"+diskFolder+"/" || header.Typeflag != tar.TypeReg || strings.HasPrefix(file, ".wh.") {
			continue
		}
		if found {
			return false, errors.New("it has several files in /disk, and a containerDisk has one")
		}
		found, bounded.N = true, bounded.N+min(header.Size, 1<<60)
		if err := keep(files, header.Size); err != nil {
			return false, err
		}
	}
	if _, err = io.Copy(io.Discard, bounded); err == nil && bounded.N <= 0 { // the digest is checked at the end
		err = fmt.Errorf("a layer has over %d GiB beside the disk", mostBesideDisk>>30)
	}
	return found, err
}

// Push streams the size bytes that write gives into a new image, and returns its reference by digest.
func Push(ctx context.Context, reference, arch string, size int64, write func(io.Writer) error) (string, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return "", err
	}
	content, packed := io.Pipe()
	defer content.Close()
	go func() { packed.CloseWithError(pack(packed, size, write)) }()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}})
	if err == nil {
		image, err = mutate.AppendLayers(image, stream.NewLayer(content))
	}
	if err == nil {
		err = remote.Write(ref, image, options(ctx, arch)...)
	}
	if err != nil {
		return "", fmt.Errorf("cannot push to %s: %w", reference, explain(ref, err))
	}
	digest, err := image.Digest()
	return ref.Context().Digest(digest.String()).String(), err
}

func pack(out io.Writer, size int64, write func(io.Writer) error) error {
	files := tar.NewWriter(out)
	for _, header := range []*tar.Header{
		{Typeflag: tar.TypeDir, Name: diskFolder + "/", Mode: 0o555, Uid: qemuUser, Gid: qemuUser},
		{Typeflag: tar.TypeReg, Name: diskFolder + "/disk.img", Mode: 0o444, Uid: qemuUser, Gid: qemuUser, Size: size},
	} {
		if err := files.WriteHeader(header); err != nil {
			return err
		}
	}
	if err := write(files); err != nil {
		return err
	}
	return files.Close()
}

// explain adds the fix, and leaves out what a server could send to drive a terminal.
func explain(ref name.Reference, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	text, registry := plaintext.Clip(plaintext.Line(err.Error()), 600), ref.Context().RegistryStr()
	refusal, _ := errors.AsType[*transport.Error](err)
	switch {
	case refusal != nil && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		text += fmt.Sprintf("\nfix: check the name, and log in with `docker login %s`, or podman's or skopeo's", registry)
	case refusal != nil && refusal.StatusCode == http.StatusNotFound:
		text += "\nfix: check the repository and its tag"
	case strings.Contains(text, "x509"):
		text += "\nfix: add the registry's certificate authority to this computer's, or name its file in SSL_CERT_FILE"
	}
	return errors.New(text)
}
