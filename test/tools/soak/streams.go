package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"rate-limiting-go/test/harness"
)

const (
	streamsPerNode = 100 // open through each episode's faults
	eventInterval  = 500 * time.Millisecond

	textEvent = `data: {"object":"chat.completion.chunk","choices":[{"delta":{"content":"word "}}]}` + "\n\n"
	lastEvent = `data: {"object":"chat.completion.chunk","choices":[],` +
		`"usage":{"prompt_tokens":0,"completion_tokens":1,"total_tokens":1}}` + "\n\ndata: [DONE]\n\n"
)

// The upstream answers /streams as a slow language model does, and anything else at once.
type upstream struct {
	streams atomic.Pointer[streams] // of the present episode
	opened  atomic.Int64            // names each stream's client
}

// streams are the replies that stay open through one episode's faults.
type streams struct {
	ending  context.Context
	end     func()
	clients sync.WaitGroup
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // if Kong has left, its client reports that
	if r.URL.Path != "/streams" {
		return
	}
	ending := u.streams.Load().ending
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	for ending.Err() == nil {
		fmt.Fprint(w, textEvent)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-ending.Done():
		case <-time.After(eventInterval):
		}
	}
	fmt.Fprint(w, lastEvent)
}

// openStreams opens streams through each node that has the bridge.
func (f *fleet) openStreams() *streams {
	s := &streams{}
	s.ending, s.end = context.WithCancel(context.Background())
	f.upstream.streams.Store(s)
	for _, n := range f.nodes {
		if n.kind == byPDK {
			continue
		}
		for range streamsPerNode {
			request := harness.Request{
				Method:  http.MethodPost,
				Path:    "/streams",
				Headers: []string{fmt.Sprint(clientHeader, ": reader-", f.upstream.opened.Add(1)/20)},
				Body:    `{"model":"m","stream":true,"messages":[{"role":"user","content":"Go on."}]}`,
			}
			s.clients.Go(func() { n.record(n.Do(request)) })
		}
	}
	return s
}

// wait returns once every stream's client has its whole reply.
func (s *streams) wait() { s.clients.Wait() }
