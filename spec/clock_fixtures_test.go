package spec

import (
	"bufio"
	"crypto/sha1" //nolint:gosec // it is how Redis names a script
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A redisClock stands in front of a Redis, and changes the time that scripts read there. The plugin
// counts by that time, so a spec can reach the end of a month.
type redisClock struct {
	net.Listener
	ahead   atomic.Int64 // seconds
	scripts sync.Map     // from SHA-1 to text
}

func newRedisClock(t *testing.T, redisAddr string) *redisClock {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	c := &redisClock{Listener: listener}
	go func() {
		for {
			client, err := c.Accept()
			if err != nil {
				return
			}
			go c.relay(client, redisAddr)
		}
	}()
	return c
}

func (c *redisClock) set(now time.Time) { c.ahead.Store(now.Unix() - time.Now().Unix()) }

func (c *redisClock) relay(client net.Conn, redisAddr string) {
	defer client.Close()
	redis, err := net.Dial("tcp", redisAddr)
	if err != nil {
		return
	}
	defer redis.Close()
	go func() { _, _ = io.Copy(client, redis) }()
	for in := bufio.NewReader(client); err == nil; {
		var command []string
		command, err = readCommand(in)
		if err == nil {
			command = c.shift(command)
			out := fmt.Appendf(nil, "*%d\r\n", len(command))
			for _, word := range command {
				out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(word), word)
			}
			_, err = redis.Write(out)
		}
	}
}

var readsTime = regexp.MustCompile(`(redis\.)?call\('TIME'\)`)

// shift turns TIME, or a call of a script that it has seen, into a script that reads the shifted time.
func (c *redisClock) shift(command []string) []string {
	if strings.EqualFold(command[0], "TIME") {
		command = []string{"EVAL", "return redis.call('TIME')", "0"}
	}
	name, last := strings.ToUpper(command[0]), command[len(command)-1]
	if name == "SCRIPT" {
		c.scripts.Store(fmt.Sprintf("%x", sha1.Sum([]byte(last))), last) //nolint:gosec // as above
	}
	if !strings.HasPrefix(name, "EVAL") {
		return command
	}
	if text, ok := c.scripts.Load(command[1]); ok {
		command[0] = strings.Replace(name, "SHA", "", 1)
		command[1] = text.(string)
	}
	command[1] = readsTime.ReplaceAllString(command[1],
		fmt.Sprintf("{ tostring(${0}[1] + %d), ${0}[2] }", c.ahead.Load()))
	return command
}

func readCommand(in *bufio.Reader) (command []string, err error) {
	var count, size int
	if _, err := fmt.Fscanf(in, "*%d\r\n", &count); err != nil {
		return nil, err
	}
	for range count {
		if _, err := fmt.Fscanf(in, "$%d\r\n", &size); err != nil {
			return nil, err
		}
		word := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(in, word); err != nil {
			return nil, err
		}
		command = append(command, string(word[:size]))
	}
	return command, nil
}
