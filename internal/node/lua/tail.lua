-- The marks are written in the same call as the grants that raised them.
if written > 4 then
  writes[4] = top
  call(unpack(writes))
end
return (reply[4] or since ~= '0') and reply or reply[1]
