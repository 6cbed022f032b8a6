import type { Queries, Rows } from '@berthage/platform';

type NewDeviceLogin = Pick<Rows.DeviceLogin, 'userCode' | 'deviceCodeHash' | 'keyName' | 'address' | 'expiresAt'>;

export async function insertDeviceLogin(tx: Queries, login: NewDeviceLogin): Promise<void> {
  await tx.deviceLogin.create({ data: login });
}

export function findLoginByDeviceCode(db: Queries, deviceCodeHash: string): Promise<Rows.DeviceLogin | null> {
  return db.deviceLogin.findFirst({ where: { deviceCodeHash, expiresAt: { gt: new Date() } } });
}

export function findLoginByUserCode(db: Queries, userCode: string): Promise<Rows.DeviceLogin | null> {
  return db.deviceLogin.findFirst({ where: { userCode, expiresAt: { gt: new Date() } } });
}

/** False if the login has already been approved or denied. */
export async function answerDeviceLogin(
  tx: Queries,
  userCode: string,
  answer: { status: 'approved' | 'denied'; userId: string },
): Promise<boolean> {
  return (await tx.deviceLogin.updateMany({ where: { userCode, status: 'pending' }, data: answer })).count > 0;
}

/** False if another request deleted it first, so that one approval never gives two keys. */
export async function deleteDeviceLogin(tx: Queries, deviceCodeHash: string): Promise<boolean> {
  return (await tx.deviceLogin.deleteMany({ where: { deviceCodeHash } })).count > 0;
}

export async function deleteDeviceLoginsOf(tx: Queries, userId: string): Promise<void> {
  await tx.deviceLogin.deleteMany({ where: { userId } });
}
