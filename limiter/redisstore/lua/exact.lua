-- Arithmetic whose steps would not fit in a Lua number.

local exact = {}

-- Returns the quotient and remainder of a * b / d, for b <= d < 2^35.
function exact.mul_div(a, b, d)
  if a * b < 2 ^ 52 then
    local rest = a * b % d
    return (a * b - rest) / d, rest
  end
  local fmod = math.fmod
  local low = fmod(a, d)
  local whole, rest = 0, 0
  for shift = 34, 0, -17 do -- long multiplication of low by b, 17 bits at a time
    local sum = rest * 2 ^ 17 + low * fmod(math.floor(b / 2 ^ shift), 2 ^ 17)
    rest = fmod(sum, d)
    whole = whole * 2 ^ 17 + (sum - rest) / d
  end
  return (a - low) / d * b + whole, rest
end

return exact
