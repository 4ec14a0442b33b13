-- Fencing marks: the highest token of each stripe of names. Tokens are 16
-- digits wide, so they compare as text and never pass through a double.

local raised, writes, written = {}, { 'HSET', MARKER }, 2

-- Raises the marks of the batch's stripes first to last to the value's token.
-- If some were not strictly below it, returns the highest of those.
local function raise(first, last, value)
  local token, highest = sub(value, 38, 53), nil
  for i = first, last do
    local stripe = ARGV[FIRST_STRIPE - 1 + i]
    local mark = raised[stripe] or marker[MARKER_FIELDS + i]
    if not mark or mark < token then
      raised[stripe] = token
      writes[written + 1], writes[written + 2], written = stripe, token, written + 2
    elseif not highest or mark > highest then
      highest = mark
    end
  end
  return highest
end
