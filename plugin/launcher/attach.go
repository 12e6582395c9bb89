package launcher

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"
)

// Attach returns a context that ends when the last process of the Kong that owns dir has gone.
func Attach(ctx context.Context, dir Dir) (context.Context, error) {
	lifeline, err := os.OpenFile(dir.lifeline(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancel(ctx)
	go func() {
		defer end()
		defer lifeline.Close()
		_, _ = io.Copy(io.Discard, lifeline)
	}()
	return ctx, nil
}

// Announce tells [Launch] that this process now listens on both of dir's sockets.
func Announce(dir Dir) error {
	draft := dir.pidFile() + ".new"
	err := os.WriteFile(draft, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600)
	return errors.Join(err, os.Rename(draft, dir.pidFile()))
}
