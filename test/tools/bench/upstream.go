package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"rate-limiting-go/plugin/llm/llmtest"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/redistest"
)

const upstreamConfig = `daemon off; master_process off; pid upstream.pid; error_log stderr;
events {}
http {
  access_log off; keepalive_requests 1000000; client_body_buffer_size 1m;
  server {
    listen %s;
    location /plain { return 200 "ok"; }
    location /priced { add_header %s %d; add_header X-Kong-Limit units=%[3]d; return 200 "ok"; }
    location /stream {
      default_type text/event-stream; add_header X-Accel-Buffering no;
      content_by_lua_block {
        ngx.req.read_body()
        for _ = 1, %[4]d do ngx.print([=[%s]=]) ngx.flush(true) end
        ngx.print([=[%s]=])
      }
    }
  }
}
`

// What the upstream's replies cost.
const (
	costHeader   = "X-Cost"
	replyCost    = 3
	promptTokens = 200
	streamEvents = 50 // of one token each, and each written by itself
)

// An upstream is Kong's own nginx, which takes little CPU from the contestants.
type upstream struct {
	addr string
	cmd  *exec.Cmd
}

func newUpstream() upstream { return upstream{addr: fmt.Sprint("127.0.0.1:", redistest.FreePort())} }

// start runs the upstream with its files in dir, and waits until it answers.
func (u *upstream) start(dir string) error {
	config := filepath.Join(dir, "upstream.conf")
	text := fmt.Appendf(nil, upstreamConfig, u.addr, costHeader, replyCost,
		streamEvents, llmtest.ChatText(`" word"`), llmtest.ChatEnd(promptTokens, streamEvents))
	if err := os.WriteFile(config, text, 0o644); err != nil {
		return err
	}
	nginx, err := harness.KongsNginx()
	if err != nil {
		return err
	}
	cmd := exec.Command(nginx, "-p", dir, "-c", config, "-e", "stderr")
	cmd.Stderr = os.Stderr
	redistest.DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	u.cmd = cmd
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		resp, err := http.Get("http://" + u.addr + "/plain")
		if err == nil {
			return resp.Body.Close()
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("starting the upstream: %w", err)
		}
	}
}

func (u *upstream) close() {
	if u.cmd != nil {
		_ = u.cmd.Process.Kill() // it may have ended already
		_ = u.cmd.Wait()
	}
}
