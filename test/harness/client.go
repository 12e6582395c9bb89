package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A Request is sent exactly as written: its path is not cleaned and header names keep their case.
type Request struct {
	Method  string   // by default GET
	Path    string   // with any query
	Headers []string // each "Name: value"; a name may repeat
	Body    string
	Timeout time.Duration // after which the client hangs up; by default two minutes
}

// A Response is a whole answer, or with Status 0 the reason that there was none.
type Response struct {
	Status int
	Header http.Header
	Body   string
	Err    error
	Sent   time.Time
	Took   time.Duration
}

// Int returns a header's value, or -1 if it is missing or not a whole number.
func (r Response) Int(header string) int {
	n, err := strconv.Atoi(r.Header.Get(header))
	if err != nil {
		return -1
	}
	return n
}

func (r Response) String() string {
	if r.Err != nil {
		return r.Err.Error()
	}
	var header strings.Builder
	_ = r.Header.Write(&header) // a Builder does not fail
	return fmt.Sprintf("%d\n%s%s", r.Status, strings.ReplaceAll(header.String(), "\r", ""), r.Body)
}

// oneShot opens a connection for each request, so that successive requests meet different workers.
var oneShot = &http.Transport{DisableKeepAlives: true, DisableCompression: true}

// Do sends a request through the node.
func (n *Node) Do(r Request) Response { return r.send(oneShot, n.URL) }

// Get sends a GET through the node. Each header is "Name: value".
func (n *Node) Get(path string, headers ...string) Response {
	return n.Do(Request{Path: path, Headers: headers})
}

// Admin calls the node's Admin API. body is JSON or empty.
func (n *Node) Admin(method, path, body string) Response {
	r := Request{Method: method, Path: path, Headers: []string{"Content-Type: application/json"}, Body: body}
	return r.send(oneShot, n.AdminURL)
}

func (r Request) send(transport *http.Transport, base string) Response {
	if r.Timeout == 0 {
		r.Timeout = 2 * time.Minute
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, r.Method, base+r.Path, strings.NewReader(r.Body))
	if err != nil {
		return Response{Err: err}
	}
	for _, header := range r.Headers {
		name, value, _ := strings.Cut(header, ":")
		value = strings.TrimPrefix(value, " ")
		switch canonical := http.CanonicalHeaderKey(name); canonical {
		case "Host":
			req.Host = value
		case "User-Agent": // or net/http adds its own
			req.Header.Add(canonical, value)
		default:
			req.Header[name] = append(req.Header[name], value)
		}
	}
	start := time.Now()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return Response{Err: err, Sent: start, Took: time.Since(start)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return Response{Err: err, Sent: start, Took: time.Since(start)}
	}
	return Response{
		Status: resp.StatusCode,
		Header: resp.Header,
		Body:   string(body),
		Sent:   start,
		Took:   time.Since(start),
	}
}

// A Tally counts responses by status. Requests that got none are under 0.
type Tally map[int]int

// Flood sends r count times from so many clients at once, which are spread evenly over the nodes.
func (s *Stack) Flood(count, clients int, r Request) Tally { return flood(s.Nodes, count, clients, r) }

// Flood sends r count times through this node, from so many clients at once.
func (n *Node) Flood(count, clients int, r Request) Tally {
	return flood([]*Node{n}, count, clients, r)
}

func flood(nodes []*Node, count, clients int, r Request) Tally {
	var (
		wg    sync.WaitGroup
		sent  atomic.Int64
		mu    sync.Mutex
		tally = Tally{}
		start = make(chan struct{})
	)
	sent.Store(int64(clients)) // each client's first request is its own, so that all take part
	for i := range min(clients, count) {
		wg.Go(func() {
			transport := &http.Transport{DisableCompression: true}
			defer transport.CloseIdleConnections()
			<-start
			for more := true; more; more = sent.Add(1) <= int64(count) {
				status := r.send(transport, nodes[i%len(nodes)].URL).Status
				mu.Lock()
				tally[status]++
				mu.Unlock()
			}
		})
	}
	close(start)
	wg.Wait()
	return tally
}
