//! A shared library that holds one JIT function, for tools that read only ELF.

use object::elf::*;

use super::{JitDump, JitFunction};
use crate::bytes::string_at;

const SECTION_NAMES: &[u8] =
    b"\0.text\0.note.gnu.build-id\0.symtab\0.strtab\0.eh_frame\0.debug_abbrev\0.debug_info\0.debug_line\0";

/// Where `.eh_frame` is among them.
const EH_FRAME: u32 = 42;

/// Little-endian fields, each a size and a value.
pub(super) fn put(out: &mut Vec<u8>, fields: &[(usize, u64)]) {
    fields.iter().for_each(|(size, value)| out.extend(&value.to_le_bytes()[..*size]));
}

impl JitDump {
    /// The file and its build id. The code is at [`JitDump::CODE_OFFSET`], in the file and in memory.
    pub fn elf(&self, function: &JitFunction) -> (Vec<u8>, Vec<u8>) {
        let (name, code) = (string_at(&self.bytes, function.name), &self.bytes[function.code.clone()]);
        let digest =
            ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, &[name, b"\0", code].concat());
        let (id, start, size) = (digest.as_ref(), JitDump::CODE_OFFSET, function.size());

        let mut note = Vec::new();
        put(&mut note, &[(4, 4), (4, id.len() as u64), (4, NT_GNU_BUILD_ID.into())]);
        note.extend(b"GNU\0".iter().chain(id));
        let mut symbols = vec![0; 24];
        let info = u64::from(STB_GLOBAL << 4 | STT_FUNC);
        put(
            &mut symbols,
            &[(4, SECTION_NAMES.len() as u64), (1, info), (1, 0), (2, 1), (8, start), (8, size)],
        );
        let strings = [SECTION_NAMES, name, b"\0"].concat();

        // Each with its name's offset, type, flags, link, info, alignment and entry size.
        let mut sections: Vec<(&[u8], [u32; 7])> = vec![
            (code, [1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, 0, 0, 16, 0]),
            (&note, [7, SHT_NOTE, 0, 0, 0, 4, 0]),
            (&symbols, [26, SHT_SYMTAB, 0, 4, 1, 8, 24]),
            (&strings, [34, SHT_STRTAB, 0, 0, 0, 1, 0]),
        ];
        let frames = function.frames.clone().map(|frames| &self.bytes[frames]);
        sections.extend(frames.map(|frames| (frames, [EH_FRAME, SHT_PROGBITS, SHF_ALLOC, 0, 0, 8, 0])));
        let dwarf = self.dwarf(function);
        for (contents, name) in dwarf.iter().flatten().zip([52, 66, 78]) {
            sections.push((contents, [name, SHT_PROGBITS, 0, 0, 0, 1, 0]));
        }
        let count = sections.len() as u64 + 1;
        let (mut file, mut table) = (vec![0; start as usize], vec![0; 64]);
        for (contents, fields) in sections {
            let [name, kind, flags, link, info, alignment, entry] = fields.map(u64::from);
            let offset = file.len() as u64;
            let address = match (name == u64::from(EH_FRAME), flags) {
                (true, _) => start + size.next_multiple_of(8),
                (false, 0) => 0,
                (false, _) => offset,
            };
            put(&mut table, &[(4, name), (4, kind), (8, flags), (8, address), (8, offset)]);
            put(&mut table, &[(8, contents.len() as u64), (4, link), (4, info), (8, alignment), (8, entry)]);
            file.extend(contents);
            file.resize(file.len().next_multiple_of(8), 0);
        }

        let mut headers = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        put(
            &mut headers,
            &[
                (2, ET_DYN.into()),
                (2, self.machine.into()),
                (4, 1),
                (8, start),
                (8, 64),
                (8, file.len() as u64),
            ],
        );
        put(&mut headers, &[(4, 0), (2, 64), (2, 56), (2, 1), (2, 64), (2, count), (2, 4)]);
        put(
            &mut headers,
            &[(4, PT_LOAD.into()), (4, (PF_R | PF_X).into()), (8, start), (8, start), (8, start)],
        );
        put(&mut headers, &[(8, size), (8, size), (8, 16)]);
        file[..headers.len()].copy_from_slice(&headers);
        file.extend(table);
        (file, id.to_vec())
    }
}
