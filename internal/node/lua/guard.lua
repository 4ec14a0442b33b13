-- The restart window. Loss is looked for in the same script call that would
-- grant, so no grant can slip between a loss and its discovery.

local marker = call('HMGET', MARKER, 'id', 'run', 'evicted', 'since', 'roster', 'top')
local id, since = marker[1], marker[4]

-- A field of a section of INFO, or nothing where INFO is refused.
local function info(section, label)
  local text = try('INFO', section)
  if type(text) == 'string' then
    local _, last = find(text, label, 1, true)
    return last and sub(text, last + 1, find(text, '\r', last, true) - 1)
  end
end

local run = examine and info('server', '\nrun_id:')
local evicted = examine and window ~= '0' and info('stats', '\nevicted_keys:')
local loss = not id and 'empty'
  or run and marker[2] and run ~= marker[2] and 'replaced'
  or evicted and marker[3] and evicted ~= marker[3] and 'evicted'

-- The server's time in milliseconds, the same throughout a batch.
local clock
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

if loss then
  -- The loss dates from the start of the process only if nothing since could
  -- have caused it. Redis 6.2 counts CONFIG RESETSTAT, which erases the evidence,
  -- as "config".
  local function ran(command) return info('commandstats', '\ncmdstat_' .. command .. ':') end
  local uptime = loss ~= 'evicted' and evicted == '0' and ran('info')
    and info('replication', '\nsecond_repl_offset:') == '-1'
    and not (loss == 'empty' and ran('hset') and (ran('del') or ran('unlink')))
    and info('server', '\nuptime_in_seconds:')
  for command in string.gmatch('flushall flushdb swapdb debug replicaof slaveof config config|resetstat', '%S+') do
    uptime = uptime and not ran(command) and uptime
  end
  -- Uptime is a difference of whole seconds, so it can read one too many.
  since = string.format('%d', now() - math.max((uptime or 0) - 1, 0) * 1000)
  id = sub(redis.sha1hex(KEYS[1] .. ARGV[1] .. since .. (run or '')), 1, 16)
  call('HSET', MARKER, 'id', id, 'since', since, 'cause', loss)
end
if run and run ~= marker[2] then
  call('HSET', MARKER, 'run', run)
end
if evicted and evicted ~= marker[3] then
  call('HSET', MARKER, 'evicted', evicted)
end

if roster ~= '' and roster ~= marker[5] then
  if not marker[5] then
    call('HSET', MARKER, 'roster', roster)
  elseif match(marker[5], '^%d*') ~= window then
    return redis.error_reply('ERR the node has a restart window of ' .. match(marker[5], '^%d*')
      .. 'ms, the client one of ' .. window .. 'ms')
  end
end

-- An incarnation on the roster was there before the first grant.
if since ~= '0' and find(roster, id, 1, true) then
  since = '0'
  call('HSET', MARKER, 'since', since)
end

local reply, forgot = { id .. (run or ''), -1, '' }, false
if since ~= '0' then
  reply[2] = math.max(now() - since, 0)
  forgot = reply[2] < window + 0
  reply[3] = forgot and call('HGET', MARKER, 'cause') or ''
end
