package page

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"net/http"

	"github.com/virtspace/virtspace/internal/serve/watch"
)

func (s *Site) showScreen(w http.ResponseWriter, r *http.Request, m watch.Machine) {
	picture, err := s.conn.Host.Domains.Screenshot(r.Context(), m.UUID())
	if err == nil && bytes.HasPrefix(picture, []byte("P6")) {
		picture, err = pngOfPPM(picture)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "image/png")
	_, _ = w.Write(picture) // the browser may have gone
}

// pngOfPPM takes the one form that QEMU writes.
func pngOfPPM(data []byte) ([]byte, error) {
	const widest = 1 << 13
	var width, height int
	rest := bytes.NewBuffer(data)
	_, err := fmt.Fscanf(rest, "P6\n%d %d\n255\n", &width, &height)
	if err != nil || min(width, height) < 1 || max(width, height) > widest || rest.Len() != 3*width*height {
		return nil, errors.New("the host has sent no picture that a browser could show")
	}
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	for i := 0; i < len(picture.Pix); i += 4 {
		copy(picture.Pix[i:], rest.Next(3))
		picture.Pix[i+3] = 0xff
	}
	var out bytes.Buffer
	err = png.Encode(&out, picture)
	return out.Bytes(), err
}
