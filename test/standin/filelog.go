package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// A logValue is one call of kong.log.set_serialize_value. A nil value removes its key.
type logValue struct {
	key   string // dotted
	value any
}

type fileLogConfig struct {
	Path         string
	Reopen       bool
	CustomFields map[string]string `yaml:"custom_fields_by_lua"`
}

// fileLog runs no Lua: a custom field can only be removed.
func fileLog(c fileLogConfig) (handlers, error) {
	var removed []logValue
	for key, code := range c.CustomFields {
		if strings.TrimSpace(code) != "return nil" {
			return handlers{}, fmt.Errorf("custom_fields_by_lua.%s: the stand-in knows only \"return nil\"", key)
		}
		removed = append(removed, logValue{key: key})
	}
	return handlers{log: func(r *request) {
		r.logValues = append(r.logValues, removed...)
		file, err := os.OpenFile(c.Path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
		if err == nil {
			_, err = file.Write(append(toJSON(r.serialize()), '\n'))
			err = errors.Join(err, file.Close())
		}
		if err != nil {
			r.fail("file-log", err)
		}
	}}, nil
}

// serialize is kong.log.serialize.
func (r *request) serialize() object {
	requestHeaders := headerTable(r.Header)
	if requestHeaders["authorization"] != nil {
		requestHeaders["authorization"] = "REDACTED"
	}
	total := time.Since(r.started).Milliseconds()
	proxy := int64(-1)
	upstreamStatus := ""
	if r.waited > 0 {
		proxy = r.waited.Milliseconds()
		upstreamStatus = fmt.Sprint(r.status)
	}
	source := "kong"
	if r.source == "service" {
		source = "upstream"
	}
	entry := compact(object{
		"request": object{
			"id":      r.id,
			"method":  r.Method,
			"uri":     r.RequestURI,
			"url":     "http://" + r.Host + r.RequestURI,
			"headers": requestHeaders,
		},
		"response":   object{"status": r.status, "headers": headerTable(r.responseHeader)},
		"latencies":  object{"request": total, "proxy": proxy, "kong": total - max(proxy, 0)},
		"route":      r.route.table(),
		"service":    r.service.table(),
		"consumer":   r.consumer.table(),
		"client_ip":  r.ip,
		"started_at": r.started.UnixMilli(),
		"source":     source,
	})
	entry["upstream_status"] = upstreamStatus
	if r.credential != nil {
		entry["authenticated_entity"] = object{"id": r.credential.ID}
	}
	for _, v := range r.logValues {
		set(entry, v.key, v.value)
	}
	return entry
}

func set(table object, key string, value any) {
	switch first, rest, nested := strings.Cut(key, "."); {
	case nested:
		child := object{}
		existing, _ := table[first].(object)
		maps.Copy(child, existing)
		set(child, rest, value)
		table[first] = child
	case value == nil:
		delete(table, key)
	default:
		table[key] = value
	}
}

// headerTable is headers as Lua has them: names in lower case, and a list only where one repeats.
func headerTable(header http.Header) object {
	table := object{}
	for name, values := range header {
		name = strings.ToLower(name)
		if len(values) == 1 {
			table[name] = values[0]
		} else {
			table[name] = slices.Clone(values)
		}
	}
	return table
}

func toJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // every value here came from JSON, YAML or protobuf
	}
	return text
}
