package main

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// bundled holds the few of Kong's own plugins that the examples use, with Kong's priorities.
var bundled = map[string]kind{
	"bot-detection":       {2500, configured(botDetection)},
	"jwt":                 {1450, configured(jwt)},
	"key-auth":            {1250, configured(keyAuth)},
	"file-log":            {9, configured(fileLog)},
	"request-termination": {2, configured(requestTermination)},
}

// configured decodes a plugin's config into the struct that lists the fields the stand-in has.
func configured[C any](build func(C) (handlers, error)) func(*plugin) (handlers, error) {
	return func(p *plugin) (handlers, error) {
		var c C
		if err := decodeStrictly(toJSON(p.Config), &c); err != nil {
			return handlers{}, fmt.Errorf("the stand-in cannot do this: %w", err)
		}
		return build(c)
	}
}

type botDetectionConfig struct{ Deny []string }

// botDetection knows only the deny list, not Kong's built-in one.
func botDetection(c botDetectionConfig) (handlers, error) {
	deny, err := regexp.Compile(strings.Join(c.Deny, "|"))
	return handlers{access: func(r *request) {
		if len(c.Deny) > 0 && deny.MatchString(r.UserAgent()) {
			r.refuse(http.StatusForbidden, "Forbidden")
		}
	}}, err
}

type requestTerminationConfig struct {
	StatusCode int `yaml:"status_code"`
	Message    string
}

func requestTermination(c requestTerminationConfig) (handlers, error) {
	status := cmp.Or(c.StatusCode, http.StatusServiceUnavailable)
	return handlers{access: func(r *request) { r.refuse(status, cmp.Or(c.Message, http.StatusText(status))) }}, nil
}

type keyAuthConfig struct {
	KeyNames        []string `yaml:"key_names"`
	HideCredentials bool     `yaml:"hide_credentials"`
	Anonymous       string
}

func keyAuth(c keyAuthConfig) (handlers, error) {
	if len(c.KeyNames) == 0 {
		c.KeyNames = []string{"apikey"}
	}
	return authentication(c.Anonymous, func(r *request) (*credential, string) {
		for _, name := range c.KeyNames {
			if len(r.Header.Values(name)) > 1 {
				return nil, "Duplicate API key found"
			}
			if key := cmp.Or(r.Header.Get(name), r.URL.Query().Get(name)); key != "" {
				if c.HideCredentials {
					r.Header.Del(name)
				}
				return r.config.keys[key], "Unauthorized"
			}
		}
		return nil, "No API key found in request"
	}), nil
}

type jwtConfig struct {
	KeyClaimName   string   `yaml:"key_claim_name"`
	ClaimsToVerify []string `yaml:"claims_to_verify"`
	Anonymous      string
}

// jwt verifies HS256 bearer tokens.
func jwt(c jwtConfig) (handlers, error) {
	return authentication(c.Anonymous, func(r *request) (*credential, string) {
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), "earer ")
		parts := strings.Split(token, ".")
		if len(parts) != 3 {
			return nil, "Unauthorized"
		}
		var claims object
		payload, err := base64.RawURLEncoding.DecodeString(parts[1])
		if err != nil || json.Unmarshal(payload, &claims) != nil {
			return nil, "Bad token; invalid JSON"
		}
		key, _ := claims[cmp.Or(c.KeyClaimName, "iss")].(string)
		secret := r.config.secrets[key]
		if secret == nil {
			return nil, "No credentials found"
		}
		mac := hmac.New(sha256.New, []byte(secret.Secret))
		mac.Write([]byte(parts[0] + "." + parts[1]))
		if parts[2] != base64.RawURLEncoding.EncodeToString(mac.Sum(nil)) {
			return nil, "Invalid signature"
		}
		expiry, _ := claims["exp"].(float64)
		if slices.Contains(c.ClaimsToVerify, "exp") && int64(expiry) <= time.Now().Unix() {
			return nil, "token expired"
		}
		r.shared["authenticated_jwt_token"] = token
		return secret, ""
	}), nil
}

// authentication is what key-auth and jwt share. verify returns a credential, or nil and why not.
func authentication(anonymous string, verify func(*request) (*credential, string)) handlers {
	return handlers{access: func(r *request) {
		if anonymous != "" && r.credential != nil {
			return // another plugin has authenticated the request
		}
		found, reason := verify(r)
		guest := slices.IndexFunc(r.config.Consumers, func(c *consumer) bool {
			return c.ID == anonymous || c.Username == anonymous
		})
		switch {
		case found != nil:
			r.credential = found
			r.consumer = found.consumer
		case anonymous != "" && guest >= 0:
			r.consumer = r.config.Consumers[guest]
		default:
			r.refuse(http.StatusUnauthorized, reason)
			return
		}
		r.Header.Set("X-Consumer-ID", r.consumer.ID)
		r.Header.Set("X-Consumer-Username", r.consumer.Username)
	}}
}
