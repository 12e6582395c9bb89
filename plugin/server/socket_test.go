package server

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"testing"
)

func TestQuickIOCarriesMoreThanTheSocketHolds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := listen(path, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.AcceptUnix()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()

	sent := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		defer near.Close()
		if n, err := quickIO(near).Write(sent); n != len(sent) || err != nil {
			t.Errorf("wrote %d bytes: %v", n, err)
		}
	}()
	if got, err := io.ReadAll(quickIO(far)); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d bytes, want the %d sent: %v", len(got), len(sent), err)
	}
	if _, err := quickIO(far).Write(sent); err == nil {
		t.Error("wrote to a peer that has gone")
	}
}
